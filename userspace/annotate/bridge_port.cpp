#include "annotate/bridge_port.h"

namespace dnstrace {

bool is_drop_before_bridging(const Hop& hop, NodeState& node) {
  if (!hop.has(Note::other_host) || (hop.drop_kind != DropKind::tc_ingress && hop.drop_kind != DropKind::xdp))
    return false;
  // An outage must not have the links read for each packet.
  const auto links = node.links(hop.netns, hop.time - 1s);
  const Link* port = find_link(items(links), hop.ifindex);
  const Link* master = port != nullptr ? find_link(items(links), port->master) : nullptr;
  return master != nullptr && (master->kind == "bridge" || master->kind == "openvswitch");
}

}  // namespace dnstrace
