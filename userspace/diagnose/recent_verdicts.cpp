#include "diagnose/recent_verdicts.h"

#include "diagnose/catalogue.h"

namespace dnstrace {
namespace {

// The node's state may change at any time, so it is looked at again this often.
constexpr Duration kOneMoment = 100ms;

bool is_dropped_by_rule(const Journey& journey) {
  return journey.protocol == Protocol::udp && journey.request && journey.request->filter && !journey.reply &&
         !journey.rejection && !journey.failed_call && !journey.socket_target && !journey.service &&
         journey.self_query.depth == 0;
}

bool differ_only_in_source_port(const Hop& one, const Hop& other) {
  const auto traits = [](const Hop& hop) {
    return std::tie(hop.step, hop.netns, hop.ifindex, hop.mark, hop.conntrack, hop.notes, hop.tunnel,
                    hop.fragment, hop.tuple.src.address, hop.tuple.dst, hop.via, hop.device, hop.function,
                    hop.reason, hop.rejection);
  };
  return traits(one) == traits(other);
}

}  // namespace

bool RecentVerdicts::Entry::fits(const Journey& journey, const Visibility& other) const {
  return journey.request && std::chrono::abs(journey.start - start) < kOneMoment &&
         journey.request->filter == request.filter && journey.nat == nat &&
         journey.client_netns == client_netns && journey.process.pid == pid && other == visibility &&
         std::equal(request.path.begin(), request.path.end(), journey.request->path.begin(),
                    journey.request->path.end(), differ_only_in_source_port);
}

size_t RecentVerdicts::place_of(const Journey& journey) {
  const uint64_t backend = journey.request ? journey.request->last().tuple.dst.address.hash() : 0;
  return (journey.asked.src.address.hash() * 31 + backend) % std::tuple_size_v<decltype(entries_)>;
}

std::optional<Finding> RecentVerdicts::find(const Journey& journey, const Visibility& visibility) const {
  if (!is_dropped_by_rule(journey)) return std::nullopt;
  const Entry& entry = entries_.at(place_of(journey));
  if (!entry.fits(journey, visibility)) return std::nullopt;
  Finding finding = entry.finding;
  for (Evidence& evidence : finding.evidence) {
    for (auto& [name, value] : evidence.fields) {
      if (evidence.kind == "conntrack" && name == "src") value = journey.asked.src.to_string();
    }
  }
  return finding;
}

void RecentVerdicts::add(const Journey& journey, const Visibility& visibility, const Finding& finding) {
  if (!journey.request || !is_dropped_by_rule(journey) || finding.confidence != Confidence::observed ||
      !cause_with_id(finding.cause).ignores_client_port)
    return;
  entries_.at(place_of(journey)) = {journey.start, journey.client_netns, journey.process.pid,
                                    visibility,    journey.nat,          *journey.request,
                                    finding};
}

}  // namespace dnstrace
