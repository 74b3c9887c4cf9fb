// The CNI project's ptp plugin, which kind uses. The node's end of each veth holds the gateway's address
// alone.
#include "dataplane/plugin.h"

namespace dnstrace::plugins {
namespace {

class Ptp final : public Plugin {
 public:
  Ptp() : Plugin(Role::network, 1010) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& links, Time /*now*/) const override {
    const auto is_ptp = [](const Link& link) {
      return link.kind == "veth" && link.master == 0 && link.name.starts_with("veth") &&
             any_of(link.addresses, [](const Prefix& own) { return own.is_host(); });
    };
    return any_of(links, is_ptp) ? "ptp" : "";
  }
};

}  // namespace

std::unique_ptr<Plugin> ptp() {
  return std::make_unique<Ptp>();
}

}  // namespace dnstrace::plugins
