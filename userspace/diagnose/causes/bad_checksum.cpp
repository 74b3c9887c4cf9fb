#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/programs.h"

namespace dnstrace::causes {
namespace {

// Before drop reasons, only the function and the namespace's counter tell.
bool seems_damaged(const Case& facts, const Fate& fate) {
  const Hop& drop = fate.last();
  if (!drop.has_reason && drop.drop_kind == DropKind::ip_input && !drop.tuple.dst.address.is_ipv6())
    return facts.node.counter(drop.netns, "IpExtInCsumErrors", drop.time) > 0;
  // UDP drops little else at these points. TCP's one function drops for many reasons.
  const bool checks = fate.find_last(Step::deliver) != nullptr
                          ? drop.drop_kind == DropKind::udp_read
                          : drop.drop_kind == DropKind::udp_input || drop.drop_kind == DropKind::udp_queue;
  if (drop.has_reason || !checks || fate.find_last(Step::reject) != nullptr) return false;
  const bool ipv6 = (drop.tunnel != Tunnel::none ? drop.via : drop.tuple.dst.address).is_ipv6();
  return facts.node.counter(drop.netns, ipv6 ? "Udp6InCsumErrors" : "UdpInCsumErrors", drop.time) > 0;
}

std::optional<Finding> find_bad_checksum(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const bool is_certain =
      drop->drop_kind == DropKind::bad_checksum || drop->drop_kind == DropKind::bad_udp_checksum;
  if (!is_certain && !seems_damaged(facts, *facts.dropped())) return std::nullopt;
  const Hop* arrival = facts.dropped()->find_last(Step::receive);
  const Hop& place = arrival != nullptr ? *arrival : *drop;
  const bool outer = drop->tunnel != Tunnel::none;
  Finding finding{
      .confidence = is_certain ? Confidence::observed : Confidence::inferred,
      .explanation =
          fmt::format("{}{} came in {} with a bad checksum", outer ? "the tunnel packet that carried " : "",
                      facts.packet_name(), facts.place(place)),
      .confirm = facts.command_in(drop->netns, "nstat -asz '*CsumErrors'"),
      .fix = fmt::format("on the sending node, run 'ethtool -K DEVICE tx-checksum-ip-generic off' "
                         "for its {}, and upgrade its kernel or driver",
                         outer ? "tunnel device" : "uplink"),
      .evidence = {
          {"link",
           {{"device", text_or_null(place.device.view())}, {"checksum", outer ? "tunnel" : "inner"}}}}};
  if (const auto rewrite = outer ? std::nullopt : rewrite_by_program(facts, *facts.dropped())) {
    finding.explanation = fmt::format("{} had a bad checksum {}, after {}", facts.packet_name(),
                                      facts.place(drop->netns), rewrite->words);
    finding.fix =
        "have that program's owner update the IP checksum and the UDP or TCP one, with bpf_l3_csum_replace "
        "and bpf_l4_csum_replace";
    finding.evidence.insert(finding.evidence.end(), rewrite->evidence.begin(), rewrite->evidence.end());
  }
  return finding;
}

}  // namespace

Cause bad_checksum() {
  return {.id = "bad-checksum",
          .rank = 2800,
          .meaning = "The packet, or the tunnel packet around it, arrived with a bad checksum.",
          .names = "the device, and any program that changed the packet",
          .usual_fix = "Turn off transmit checksum offload on the sender's tunnel device, and upgrade.",
          .test = find_bad_checksum};
}

}  // namespace dnstrace::causes
