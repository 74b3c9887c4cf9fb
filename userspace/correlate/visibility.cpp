#include "correlate/visibility.h"

#include <algorithm>

namespace dnstrace {
namespace {

constexpr size_t kMostSpans = 4096;

}  // namespace

void Gaps::note_skip(HookRole role, Time from, Time until) {
  add_span(skips_.at(static_cast<size_t>(role)), from, until);
}

void Gaps::note_path_hooked(bool hooked, Time since) {
  if (!hooked) return add_span(standby_, since, Time::max());
  if (!standby_.empty()) standby_.back().second = since;
}

void Gaps::add_span(Spans& spans, Time from, Time until) {
  spans.emplace_back(from, until);
  if (spans.size() <= kMostSpans) return;
  spans[1].first = spans[0].first;
  spans.pop_front();
}

bool Gaps::overlaps(const Spans& spans, Time from, Time until) {
  const auto first =
      std::partition_point(spans.begin(), spans.end(), [&](const auto& span) { return span.second < from; });
  return first != spans.end() && first->first <= until;
}

Visibility Gaps::around(const Journey& journey) const {
  using enum HookRole;
  const bool modules_hooked = coverage_.modules_since <= journey.start;
  Visibility visibility{.lost_events = last_loss_ >= std::min(journey.start, journey.in_step_at),
                        .whole_path = coverage_.whole_path,
                        .nft_rules = coverage_.nft_rules && modules_hooked,
                        .new_entries = coverage_.new_entries && modules_hooked,
                        .may_skip_deliveries = coverage_.may_skip_deliveries,
                        .trace_ended = trace_ended_};
  // TCP sends a segment again, and the latest try tells the story. A call that failed has no path to miss.
  if (journey.request)
    visibility.on_standby = was_on_standby(journey.request->path.front().time, journey.end);
  const std::optional<Fate>& fate = journey.reply ? journey.reply : journey.request;
  if (!fate || journey.answered_at) return visibility;
  const Time last = fate->last().time;
  visibility.nft_rules &= !was_skipped(nft_verdict, fate->path.front().time, last);
  if (const auto& request = journey.request)
    visibility.new_entries &= !was_skipped(new_entry, request->path.front().time, request->last().time);
  // A packet meets its next hook at once, unless it waits for a neighbour or for an answer from outside.
  const bool waits = fate->end == Fate::End::waiting || fate->end == Fate::End::left;
  const Time soon = last + kGrace;
  const Time until = waits ? std::max(journey.end, soon) : soon;
  visibility.may_hide_drop = was_skipped(drop, last, soon);
  visibility.may_hide_delivery = was_skipped(deliver, last, until);
  visibility.may_hide_transmission = was_skipped(transmit, last, until);
  visibility.may_hide_arrival = was_skipped(receive, last, until);
  return visibility;
}

Time Gaps::latest(Time now) const {
  const auto& arrivals = skips_[static_cast<size_t>(HookRole::receive)];
  return !coverage_.whole_path
             ? now
             : std::max(last_loss_, arrivals.empty() ? Time::min() : arrivals.back().second);
}

}  // namespace dnstrace
