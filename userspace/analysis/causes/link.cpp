// A device was down, full or too narrow, or found the packet damaged.
#include <fmt/core.h>

#include <cerrno>

#include "analysis/causes/catalogue.h"
#include "analysis/causes/neighbours.h"
#include "analysis/causes/route_choice.h"
#include "base/lists.h"

namespace dnstrace::causes {
namespace {

Finding blame_link(const Case& facts, NetnsId netns, const Link& link, const std::string& effect) {
  return {
      .explanation = fmt::format("{}: {} {} {}", effect, link.name, facts.place(netns),
                                 link.up ? "has no carrier" : "is down"),
      .confirm = facts.command_in(netns, "ip link show dev " + shell_quote(link.name)),
      .fix = link.up
                 ? "check the device's far end: its peer, its cable or its switch port"
                 : "bring the device up, and restore the routes that went with it; for a pod, recreate it",
      .evidence = {{"link", {{"device", link.name}, {"state", link.up ? "no-carrier" : "down"}}}}};
}

// A veth has no carrier while its far end is down.
Finding blame_either_end(const Case& facts, NetnsId netns, const Link& link, Time time,
                         const std::string& effect) {
  const auto far = link.up ? facts.node.far_end(netns, link, time) : std::nullopt;
  return far && !far->link.up ? blame_link(facts, far->netns, far->link, effect)
                              : blame_link(facts, netns, link, effect);
}

// A device that goes down takes its routes with it, so the packet meets a blackhole, the default route or
// none.
std::optional<Finding> pod_link_down(const Case& facts, NetnsId netns, const Address& destination,
                                     Time time) {
  const auto pod = facts.node.find_pod(netns, destination, time);
  const auto links = facts.node.links(netns, time);
  const Link* veth = pod ? find_link(items(links), pod->host_link) : nullptr;
  if (veth == nullptr || veth->carrier) return std::nullopt;
  return blame_either_end(
      facts, netns, *veth, time,
      fmt::format("{} could not reach the pod at {}", facts.packet_name(), destination.to_string()));
}

std::optional<Finding> way_out_down(const Case& facts, const RoutingFailure& failure) {
  const auto links = facts.node.links(failure.question.netns, failure.question.time);
  const auto is_way_out = [](const Link& link) {
    return link.kind != "loopback" && link.kind != "dummy" && link.kind != "bridge" && !link.is_tunnel() &&
           any_of(link.addresses, [](const Prefix& own) { return !own.address.is_link_local(); });
  };
  // The ptp plugin gives the node's end of each pod's veth a lone address.
  if (any_of(items(links), [&](const Link& link) {
        return link.up && is_way_out(link) &&
               !(link.is_pair() && any_of(link.addresses, [](const Prefix& own) { return own.is_host(); }));
      }))
    return std::nullopt;
  const Link* down = first_of(items(links), [&](const Link& link) { return !link.up && is_way_out(link); });
  if (down == nullptr) return std::nullopt;
  Finding finding = blame_link(facts, failure.question.netns, *down, failure.effect + " for want of a route");
  finding.confidence = Confidence::inferred;
  return finding;
}

std::optional<Finding> link_down(const Case& facts) {
  if (!facts.got_no_answer() || facts.journey.acknowledged) return std::nullopt;
  if (const auto failure = routing_failure(facts)) {
    const RouteQuestion& question = failure->question;
    auto finding = pod_link_down(facts, question.netns, question.tuple.dst.address, question.time);
    return finding || (failure->error != ENETUNREACH && failure->error != EADDRNOTAVAIL)
               ? finding
               : way_out_down(facts, *failure);
  }
  const Fate* fate = facts.last_fate();
  if (fate == nullptr || fate->end == Fate::End::delivered || fate->filter) return std::nullopt;
  const std::vector<Passage> passages = passages_of(*fate);
  const Hop& last = fate->last();
  for (const Passage& passage : passages) {
    const Address& destination = passage.last().tuple.dst.address;
    const auto pod = facts.node.find_pod(passage.netns(), destination, passage.first().time);
    if (!pod || pod->netns == last.netns) continue;
    if (auto finding = pod_link_down(facts, passage.netns(), destination, last.time)) return finding;
  }
  // One that left was sent while the link still worked.
  if (fate->end == Fate::End::left) return std::nullopt;
  const Hop* held = unresolved_neighbour(facts);
  const Hop& place = held != nullptr ? *held : last;
  const auto link = place.device.view().empty() ? std::nullopt : facts.link_at(place);
  if (!link || link->carrier ||
      (passages.back().entrance() != nullptr && passages.back().entrance()->ifindex == link->ifindex))
    return std::nullopt;
  return blame_either_end(facts, place.netns, *link, place.time,
                          fmt::format("{} could not be sent on", facts.packet_name()));
}

std::optional<Finding> queue_drop(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const std::string device(drop->device.view());
  if (drop->reason == "CPU_BACKLOG" || (lacks_reason(*drop) && drop->function == "enqueue_to_backlog")) {
    return Finding{
        .explanation = fmt::format("{} was dropped {}: the CPU's backlog of received packets was full",
                                   facts.packet_name(), facts.place(*drop)),
        .confirm = "cat /proc/net/softnet_stat",
        .fix = "raise net.core.netdev_max_backlog on the host, and look for what keeps that CPU busy",
        .evidence = {{"link", {{"device", device}, {"qdisc", "backlog"}}}}};
  }
  const bool named = contains(drop->reason, "QDISC") || drop->reason.starts_with("FQ_") ||
                     drop->reason == "CAKE_FLOOD" || drop->reason == "FULL_RING";
  const bool from_queue_code = drop->function == "kfree_skb_list" || drop->function == "__dev_xmit_skb" ||
                               contains(drop->function, "codel") || drop->function.ends_with("_dequeue") ||
                               drop->function.ends_with("_enqueue");
  if (!named && !(lacks_reason(*drop) && from_queue_code)) return std::nullopt;
  const auto link = facts.link_at(*drop);
  if (!named && (!link || link->qdisc == "noqueue")) return std::nullopt;
  const std::string qdisc = link ? link->qdisc : "";
  return Finding{
      .confidence = named ? Confidence::observed : Confidence::inferred,
      .explanation = fmt::format("{} was dropped by the {}queue of {} {}", facts.packet_name(),
                                 qdisc.empty() ? "" : qdisc + " ", device, facts.place(drop->netns)),
      .confirm = facts.command_in(drop->netns, "tc -s qdisc show dev " + shell_quote(device)),
      .fix = "raise that qdisc's limit or rate, or remove it; a pod's bandwidth annotation adds one",
      .evidence = {{"link", {{"device", device}, {"qdisc", text_or_null(qdisc)}}}}};
}

Finding blame_size(const Case& facts, const Hop& hop, const std::string& what, uint32_t size, uint32_t mtu) {
  return {.explanation = fmt::format("{}, of {} bytes, {} {}{}", facts.packet_name(), size, what,
                                     facts.place(hop), mtu != 0 ? fmt::format("; the MTU is {}", mtu) : ""),
          .confirm = facts.command_in(hop.netns, "ip link show"),
          .fix =
              "align the MTUs along the path and let fragments through; or set 'bufsize 1232' in CoreDNS and "
              "allow TCP port 53",
          .evidence = {{"link",
                        {{"device", text_or_null(hop.device.view())},
                         {"size", size},
                         {"mtu", mtu != 0 ? Evidence::Value(mtu) : Evidence::Value()}}}}};
}

std::optional<Finding> too_big(const Case& facts) {
  constexpr uint32_t kEthernetHeader = 14;
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::dropped || fate == nullptr || fate->filter) return std::nullopt;
  const Hop& last = fate->last();
  if (const Hop* reject = fate->find_last(Step::reject);
      reject != nullptr && reject->rejection.is_too_big()) {
    const Hop* routed = passages_of(*fate).back().routing();
    return blame_size(facts, routed != nullptr ? *routed : last, "may not be fragmented and did not fit",
                      reject->length, reject->limit);
  }
  const auto link = facts.link_at(last);
  if (last.fragment && (fate->end == Fate::End::vanished || last.reason.starts_with("FRAG_"))) {
    Finding finding = blame_size(facts, last, "was cut into fragments, and only some arrived", last.length,
                                 link ? link->mtu : 0);
    finding.confidence = Confidence::inferred;
    finding.confirm = facts.command_in(last.netns, "nstat -asz '*Reasm*'");
    return finding;
  }
  if (fate->end != Fate::End::dropped || !link) return std::nullopt;
  if (last.reason == "PKT_TOO_BIG") return blame_size(facts, last, "did not fit", last.length, link->mtu);
  // A veth drops what its far end's MTU does not allow, and gives no reason.
  const auto far = lacks_reason(last) && contains(last.function, "forward_skb")
                       ? facts.node.far_end(last.netns, *link, last.time)
                       : std::nullopt;
  if (!far || last.length <= far->link.mtu + kEthernetHeader) return std::nullopt;
  return blame_size(facts, {.netns = far->netns, .device = ShortName::of(far->link.name)}, "did not fit",
                    last.length - kEthernetHeader, far->link.mtu);
}

// Before drop reasons, only the function and the namespace's counter tell.
bool seems_damaged(const Case& facts, const Fate& fate) {
  const Hop& drop = fate.last();
  const bool in_socket = fate.find_last(Step::deliver) != nullptr;
  const bool udp = contains(drop.function, "udp") || drop.function.ends_with("first_packet_length");
  // UDP drops little else at these two points. TCP's one function drops for many reasons.
  const bool checks = udp && in_socket != contains(drop.function, "_rcv");
  if (!lacks_reason(drop) || !checks || fate.find_last(Step::reject) != nullptr) return false;
  const bool ipv6 = (drop.tunnel != Tunnel::none ? drop.via : drop.tuple.dst.address).is_ipv6();
  return facts.node.counter(drop.netns, ipv6 ? "Udp6InCsumErrors" : "UdpInCsumErrors", drop.time) > 0;
}

std::optional<Finding> bad_checksum(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const bool named = drop->reason.ends_with("_CSUM");
  if (!named && !seems_damaged(facts, *facts.dropped())) return std::nullopt;
  const Hop* arrival = facts.dropped()->find_last(Step::receive);
  const Hop& place = arrival != nullptr ? *arrival : *drop;
  const bool outer = drop->tunnel != Tunnel::none;
  return Finding{.confidence = named ? Confidence::observed : Confidence::inferred,
                 .explanation = fmt::format("{}{} came in {} with a bad checksum",
                                            outer ? "the tunnel packet that carried " : "",
                                            facts.packet_name(), facts.place(place)),
                 .confirm = facts.command_in(drop->netns, "nstat -asz '*CsumErrors'"),
                 .fix = fmt::format("on the sending node, run 'ethtool -K DEVICE tx-checksum-ip-generic off' "
                                    "for its {}, and upgrade its kernel or driver",
                                    outer ? "tunnel device" : "uplink"),
                 .evidence = {{"link",
                               {{"device", text_or_null(place.device.view())},
                                {"checksum", outer ? "tunnel" : "inner"}}}}};
}

}  // namespace

const CauseRule kLinkDown{"link-down", "A device on the path is down or has no carrier.", "the device",
                          "Bring the device up and restore its routes, or recreate the pod.", link_down};

const CauseRule kQueueDrop{"queue-drop", "A qdisc or a CPU's backlog dropped the packet.",
                           "the device and the qdisc", "Raise the queue's limit or rate.", queue_drop};

const CauseRule kTooBig{"too-big", "The packet did not fit the MTU, or some of its fragments were lost.",
                        "the size and the MTU",
                        "Align the MTUs, set bufsize 1232 in CoreDNS, and allow TCP port 53.", too_big};

const CauseRule kBadChecksum{
    "bad-checksum", "The packet, or the tunnel packet around it, arrived with a bad checksum.", "the device",
    "Turn off transmit checksum offload on the sender's tunnel device, and upgrade.", bad_checksum};

}  // namespace dnstrace::causes
