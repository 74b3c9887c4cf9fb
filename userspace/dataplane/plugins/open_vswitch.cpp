// Open vSwitch, and the plugins that are built on it. Each is known by the internal port that joins it to the
// node.
#include "dataplane/plugin.h"

namespace dnstrace::plugins {
namespace {

class OpenVswitch final : public Plugin {
 public:
  OpenVswitch() : Plugin(Role::network, 60) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& links, Time /*now*/) const override {
    if (has_device(links, "antrea-gw")) return "Antrea";
    if (has_device(links, "ovn-k8s-mp")) return "OVN-Kubernetes";
    if (has_device(links, "ovn0")) return "Kube-OVN";
    const auto is_pod_port = [&](const Link& link) {
      const Link* master = link.is_pair() ? find_link(links, link.master) : nullptr;
      return master != nullptr && master->kind == "openvswitch";
    };
    return any_of(links, is_pod_port) ? "Open vSwitch" : "";
  }
};

}  // namespace

std::unique_ptr<Plugin> open_vswitch() {
  return std::make_unique<OpenVswitch>();
}

}  // namespace dnstrace::plugins
