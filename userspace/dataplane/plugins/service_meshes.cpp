// Service meshes put rules in each pod that redirect its traffic to their proxy.
#include "dataplane/plugin.h"

namespace dnstrace::plugins {
namespace {

struct Mesh {
  std::string_view name;
  std::string_view chains;  // how their names start
};

constexpr auto kMeshes = std::to_array<Mesh>(
    {{"Istio", "ISTIO_"}, {"Istio", "istio-"}, {"Linkerd", "PROXY_INIT_"}, {"Consul", "CONSUL_"}});

class ServiceMeshes final : public Plugin {
 public:
  ServiceMeshes() : Plugin(Role::in_pods, 5) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& /*links*/,
                        Time /*now*/) const override {
    return "";
  }

  std::optional<RuleMeaning> meaning_of(const RuleHit& hit) const override {
    const Rule& rule = hit.rule;
    if (rule.local_port == 0) return std::nullopt;
    const Mesh* mesh =
        first_of(kMeshes, [&](const Mesh& each) { return rule.chain.starts_with(each.chains); });
    // Istio writes some of its rules for DNS into the built-in chains.
    constexpr uint16_t kIstioDnsPort = 15053;
    if (mesh == nullptr && rule.local_port != kIstioDnsPort) return std::nullopt;
    return RuleMeaning{.purpose = RuleMeaning::Purpose::mesh_redirect,
                       .owner = mesh != nullptr ? mesh->name : "Istio"};
  }
};

}  // namespace

std::unique_ptr<Plugin> service_meshes() {
  return std::make_unique<ServiceMeshes>();
}

}  // namespace dnstrace::plugins
