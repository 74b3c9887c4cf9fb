#include "annotate/user_space_stack.h"

namespace dnstrace {

bool is_refusal_beside_sandbox(const Hop& hop, NodeState& node) {
  const bool is_refused =
      hop.step == Step::reject || (hop.step == Step::drop && hop.has(Note::came_in) &&
                                   !hop.has(Note::other_host) && hop.drop_kind != DropKind::xdp);
  return is_refused &&
         node.has_user_space_stack(hop.netns, hop.ifindex, hop.tuple.dst.address.is_ipv6(), hop.time);
}

PacketEvent as_sandbox_delivery(const PacketEvent& event) {
  const Hop& hop = event.hop;
  PacketEvent delivery = event;
  delivery.hop = {.time = hop.time,
                  .step = Step::deliver,
                  .leg = hop.leg,
                  .netns = hop.netns,
                  .tuple = hop.tuple,
                  .function = "packet_rcv",
                  .length = event.payload_size,
                  .ip_id = hop.ip_id,
                  .handover = Handover::user_space_stack,
                  .packet = hop.packet};
  return delivery;
}

}  // namespace dnstrace
