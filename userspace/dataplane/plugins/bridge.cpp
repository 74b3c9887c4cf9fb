// The CNI project's bridge plugin. Many others call it, so it is named only if none of them is recognised.
#include "dataplane/plugin.h"

namespace dnstrace::plugins {
namespace {

class Bridge final : public Plugin {
 public:
  Bridge() : Plugin(Role::network, 1000) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& links, Time /*now*/) const override {
    const Link* port = first_of(links, [](const Link& link) { return link.is_pair() && link.hairpin; });
    const Link* master = port != nullptr ? find_link(links, port->master) : nullptr;
    return master != nullptr ? "bridge " + master->name : "";
  }
};

}  // namespace

std::unique_ptr<Plugin> bridge() {
  return std::make_unique<Bridge>();
}

}  // namespace dnstrace::plugins
