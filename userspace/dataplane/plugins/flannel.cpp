// flannel routes each node's pod block through a tunnel. Canal is flannel with Calico's veths and policies.
#include "dataplane/plugin.h"

namespace dnstrace::plugins {
namespace {

class Flannel final : public Plugin {
 public:
  Flannel() : Plugin(Role::network, 30) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& links, Time /*now*/) const override {
    if (!has_device(links, "flannel")) return "";
    return has_device(links, "cali") ? "Canal" : "flannel";
  }

  bool routes_pod_blocks(const std::vector<Link>& links,
                         const std::vector<Route>& /*routes*/) const override {
    return has_device(links, "flannel");
  }
};

}  // namespace

std::unique_ptr<Plugin> flannel() {
  return std::make_unique<Flannel>();
}

}  // namespace dnstrace::plugins
