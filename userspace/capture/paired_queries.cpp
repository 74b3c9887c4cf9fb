#include "capture/paired_queries.h"

#include <arpa/inet.h>

#include <atomic>

#include "capture/hooks.h"
#include "model/summary.h"

namespace dnstrace {
namespace {

// Each tally is freed in its turn, so that pods which have gone make room. One that is still in use is made
// anew, and its first answer then reminds the pipeline of what works.
constexpr Duration kTallyLifetime = 5min;
constexpr Duration kSampledTallyLifetime = 3s;

Endpoint endpoint_of(const dt_address& address, uint16_t port, bool ipv6) {
  return {{address.words[0], address.words[1], ipv6}, ntohs(port)};
}

// A count may be below zero, if the kernel took back an answer that had been read already.
uint64_t take_count(int32_t& shared) {
  const std::atomic_ref count(shared);
  const int32_t found = std::max(count.load(), 0);
  if (found > 0) count.fetch_sub(found);
  return found;
}

}  // namespace

PairedQuery decode_paired_query(const dt_query& query) {
  PairedQuery paired{
      .packet = query.packet,
      .process = {query.process.pid, ShortName::of(bounded_string(query.process.name, DT_NAME_SIZE)),
                  query.process.ipc_namespace},
      .question = {reinterpret_cast<const uint8_t*>(query.question),
                   std::min<size_t>(query.question_size, sizeof(query.question))},
      .rcode = query.rcode};
  if (query.process.pid == 0) paired.process = {};
  const bool ipv6 = query.ipv6 != 0;
  const auto add = [&](uint64_t time, Leg leg, dt_site site, const dt_socket_view& view) {
    if (time == 0) return;
    const bool is_request = leg == Leg::request;
    const Tuple tuple{endpoint_of(view.client, view.client_port, ipv6),
                      endpoint_of(view.server, view.server_port, ipv6)};
    (is_request ? paired.request : paired.reply)
        .push_back({.time = time_at(time),
                    .step = kHopHooks.at(site).step,
                    .leg = leg,
                    .netns = view.netns,
                    .tuple = is_request ? tuple : tuple.reversed(),
                    .function = kHopHooks.at(site).function(),
                    .limit = is_request && site == DT_SITE_DELIVER ? query.buffer_limit : 0,
                    .ip_id = is_request ? ntohs(query.ip_id) : uint16_t{0},
                    .packet = query.packet + (is_request ? 0 : 1)});
  };
  const dt_site send = ipv6 ? DT_SITE_SEND6 : DT_SITE_SEND4;
  add(query.sent_at, Leg::request, send, query.asked);
  add(query.delivered_at, Leg::request, DT_SITE_DELIVER, query.served);
  add(query.replied_at, Leg::reply, send, query.served);
  add(query.answered_at, Leg::reply, DT_SITE_DELIVER, query.asked);
  return paired;
}

Result<PairedQueries> PairedQueries::map(const BpfObject& object, const CaptureSettings& settings) {
  auto sets = MappedTable<dt_query_set>::map(object.query_sets_fd(), 1 << DT_QUERY_SET_BITS);
  auto tallies = MappedTable<dt_tally>::map(object.tallies_fd(), 1 << DT_TALLY_BITS);
  if (!sets || !tallies) return sets ? tallies.error() : sets.error();
  return PairedQueries(std::move(*sets), std::move(*tallies), settings);
}

bool PairedQueries::pass_on_older(Time than, Time now, EventSink& sink) {
  bool has_passed_any = false;
  const Time passed_until = std::exchange(passed_until_, std::max(than, passed_until_));
  for (dt_query_set& set : sets_.entries()) {
    // Nearly all are empty, and this test needs no branch for each way.
    uint64_t any_open = 0;
#pragma GCC unroll 8
    for (const uint64_t since : set.open_since) any_open |= since;
    for (size_t way = 0; any_open != 0 && way < DT_QUERY_WAYS; way++) {
      const std::atomic_ref shared(set.open_since[way]);
      auto since = shared.load();
      if (since == 0 || time_at(since) > than) continue;
      if (time_at(since) > passed_until) {
        const dt_query query = set.queries[way];
        std::atomic_thread_fence(std::memory_order_acquire);
        if (shared.load() == since && query.handed_over == 0) {
          sink.on_paired_query(decode_paired_query(query));
          has_passed_any = true;
        }
      }
      if (now - time_at(since) > timeout_) shared.compare_exchange_strong(since, 0);
    }
  }
  return has_passed_any;
}

bool PairedQueries::has_any_before(Time time) const {
  return any_of(sets_.entries(), [&](const dt_query_set& set) {
    return std::any_of(set.open_since, std::end(set.open_since), [&](uint64_t since) {
      return time_at(since) > passed_until_ && time_at(since) < time;
    });
  });
}

void PairedQueries::pass_on_tallies(Time since, Time now, EventSink& sink) {
  for (dt_tally& tally : tallies_.entries()) {
    if (tally.touched == 0 && tally.tag != DT_TALLY_RETIRED) continue;
    std::atomic_ref(tally.touched).store(0);
    AnswerTally news{since,
                     now,
                     tally.client_netns,
                     tally.server_netns,
                     endpoint_of(tally.server, tally.server_port, tally.ipv6 != 0),
                     tally.rcode};
    for (size_t bucket = 0; bucket < DT_TALLY_BUCKETS; bucket++) {
      if (const uint64_t count = take_count(tally.buckets[bucket]))
        news.latencies.push_back({LatencyHistogram::middle_of(bucket), count});
    }
    if (!news.latencies.empty()) {
      news.total_latency = Duration(static_cast<int64_t>(std::atomic_ref(tally.total_ns).exchange(0)));
      sink.on_tally(news);
    }
    if (tally.tag == DT_TALLY_RETIRED) std::atomic_ref(tally.tag).store(DT_TALLY_FREE);
  }
  retire_tallies(now);
}

// A hook may be adding to one at this moment, so it is read once more before it is free.
void PairedQueries::retire_tallies(Time now) {
  const Duration lifetime = wants_samples_ ? kSampledTallyLifetime : kTallyLifetime;
  const Duration between = lifetime / std::ssize(tallies_.entries());
  for (retired_at_ = std::max(retired_at_, now - lifetime); retired_at_ < now; retired_at_ += between) {
    const std::atomic_ref tag(tallies_.entries()[next_to_retire_++ % tallies_.entries().size()].tag);
    if (tag.load() != DT_TALLY_FREE) tag.store(DT_TALLY_RETIRED);
  }
}

}  // namespace dnstrace
