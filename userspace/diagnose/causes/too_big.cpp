#include <fmt/core.h>

#include "diagnose/cause.h"

namespace dnstrace::causes {
namespace {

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

std::optional<Finding> find_too_big(const Case& facts) {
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
  if (last.fragment && (fate->end == Fate::End::vanished || last.drop_kind == DropKind::fragment_lost)) {
    Finding finding = blame_size(facts, last, "was cut into fragments, and only some arrived", last.length,
                                 link ? link->mtu : 0);
    finding.confidence = Confidence::inferred;
    finding.confirm = facts.command_in(last.netns, "nstat -asz '*Reasm*'");
    return finding;
  }
  if (fate->end != Fate::End::dropped || !link) return std::nullopt;
  if (last.drop_kind == DropKind::too_big)
    return blame_size(facts, last, "did not fit", last.length, link->mtu);
  // A veth drops what its far end's MTU does not allow, and gives no reason.
  const auto far = last.drop_kind == DropKind::veth_crossing
                       ? facts.node.far_end(last.netns, *link, last.time)
                       : std::nullopt;
  if (!far || last.length <= far->link.mtu + kEthernetHeader) return std::nullopt;
  return blame_size(facts, {.netns = far->netns, .device = ShortName::of(far->link.name)}, "did not fit",
                    last.length - kEthernetHeader, far->link.mtu);
}

}  // namespace

Cause too_big() {
  return {.id = "too-big",
          .rank = 2900,
          .meaning = "The packet did not fit the MTU, or some of its fragments were lost.",
          .names = "the size and the MTU",
          .usual_fix = "Align the MTUs, set bufsize 1232 in CoreDNS, and allow TCP port 53.",
          .test = find_too_big};
}

}  // namespace dnstrace::causes
