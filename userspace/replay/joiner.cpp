#include "replay/joiner.h"

#include <fmt/core.h>

#include <utility>

#include "recording/outline.h"
#include "replay/joined_verdict.h"

namespace dnstrace {
namespace {

constexpr size_t kMostHeldBytes = 192 << 20;
// A flood of one query must not make the search take for ever.
constexpr size_t kMostAlike = 256;

}  // namespace

Joiner::Joiner(const std::vector<Run>& runs, Duration most_skew, Output output)
    : runs_(runs),
      surveys_(runs.begin(), runs.end()),
      clocks_(compare_clocks(runs, surveys_, most_skew)),
      output_(std::move(output)) {
  Duration timeout{};
  Duration doubt{};
  for (size_t run = 0; run < runs.size(); run++) {
    troubled_.add(surveys_[run].troubled());
    has_relay_ |= surveys_[run].passes_queries_on();
    timeout = std::max(timeout, runs[run].header.timeout);
    for (const ClockOffset& clock : clocks_[run]) doubt = std::max(doubt, clock.doubt);
  }
  // The other side may begin a timeout later, and takes up to two more to be written.
  wait_ = std::min<Duration>(timeout, 1h) * 3 + std::min<Duration>(doubt, 1h) * 3 + 2s;
}

void Joiner::add(size_t run, Exchange&& exchange, bool counts) {
  const bool arrives = exchange.client.netns == 0;
  const Hop* hop = arrives ? exchange.arrival() : exchange.departure();
  const bool crosses = exchange.hops.empty()
                           ? !may_bear_on_failure(exchange) && (arrives || exchange.backend.netns == 0)
                           : hop != nullptr;
  if (!crosses || exchange.kind != Kind::dns) {
    if (counts) output_(run, std::move(exchange));
    return;
  }
  const Crossing crossing = hop != nullptr ? Crossing::at(exchange, *hop) : Crossing::roughly(exchange);
  Queue& own_queue = arrives ? arrivals_ : departures_;
  const auto entry = own_queue.emplace_hint(own_queue.end(), common_time(run, crossing.time),
                                            Held{run, nullptr, crossing, arrives, counts});
  if (arrives && crossing.protocol == Protocol::tcp &&
      !is_known(crossing.tuple.src.address, run, crossing.time))
    unmatched_connections_.emplace(entry->first, run);
  Held& held = entry->second;
  held.exchange = std::make_unique<Exchange>(std::move(exchange));
  held.in_queue = entry;
  held.in_bucket = tree_of(crossing).emplace(Bucket(crossing.bucket, run, arrives), &held);
  held_bytes_ += held.size = sizeof(Held) + recording::size_of(*held.exchange);
  if (crossing.is_rough) settle_early(held);
  while (held_bytes_ > kMostHeldBytes) {
    Queue& queue = !resolved_.empty()                      ? resolved_
                   : departures_.size() > arrivals_.size() ? departures_
                                                           : arrivals_;
    overflow_until_ = std::max(overflow_until_, queue.begin()->first);
    remove_first(queue);
  }
}

// A failures-only recording has its healthy queries in its totals, where they cannot be joined.
bool Joiner::is_counted_by_sender(const Held& arrival) const {
  for (size_t run = 0; run < runs_.size() && arrival.arrives && !arrival.exchange->failed(); run++) {
    const Time time = arrival.crossing.time + clocks_[arrival.run][run].offset;
    if (run != arrival.run && runs_[run].header.failures_only && !runs_[run].header.filtered &&
        surveys_[run].covers(time) && surveys_[run].had(arrival.crossing.tuple.src.address, time, time))
      return true;
  }
  return false;
}

bool Joiner::is_known(const Address& address, size_t run, Time time) const {
  for (size_t other = 0; other < runs_.size(); other++) {
    const Time there = time + clocks_[run][other].offset;
    if (surveys_[other].had(address, there, there)) return true;
  }
  return false;
}

void Joiner::release(Held& held) {
  held.done = true;
  held.exchange.reset();
  held_bytes_ -= std::exchange(held.size, sizeof(Held)) - sizeof(Held);
}

bool Joiner::is_roughly_same(const Held& sent, const Held& arrived) const {
  const Endpoint& own = sent.crossing.tuple.src;
  const Endpoint& seen = arrived.crossing.tuple.src;
  if (own.port == seen.port) return gap(sent, arrived) <= wait_;
  // Masquerading gives it an address of the sender's node, and may give it another port.
  return own.address != seen.address && gap(sent, arrived) <= clocks_[sent.run][arrived.run].doubt + 1s &&
         surveys_[sent.run].had(seen.address, sent.crossing.time, sent.crossing.time);
}

// Two nodes see queries in nearly the same order, and a block of them is larger than a core's cache.
void Joiner::prefetch_after(const Held& held) {
  constexpr size_t kCacheLine = 64;
  const auto entry = std::next(held.in_queue);
  if (entry == (held.arrives ? arrivals_ : departures_).end() || !entry->second.exchange) return;
  const Held& next = entry->second;
  for (size_t at = 0; at < sizeof(Exchange); at += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const char*>(next.exchange.get()) + at);
  __builtin_prefetch(&*next.in_bucket);
  __builtin_prefetch(&tree_of(next.crossing));
}

// Most queries are healthy, and need no room once their client's node and their server's are both known.
void Joiner::settle_early(Held& rough) {
  const Buckets& tree = tree_of(rough.crossing);
  size_t tried = 0;
  for (auto entry = tree.lower_bound(Bucket(rough.crossing.bucket, 0, false));
       entry != tree.end() && entry->second->crossing.bucket == rough.crossing.bucket && tried++ < kMostAlike;
       ++entry) {
    Held& other = *entry->second;
    if (other.done || other.arrives == rough.arrives || !other.crossing.is_rough) continue;
    Held& sent = rough.arrives ? other : rough;
    Held& served = rough.arrives ? rough : other;
    if (served.exchange->backend.netns == 0 || runs_[sent.run].is_same_node_as(runs_[served.run]) ||
        !is_roughly_same(sent, served))
      continue;
    prefetch_after(other);
    adopt_backend(*sent.exchange, *served.exchange);
    if (sent.counts) output_(sent.run, std::move(*sent.exchange));
    sent.served_by = served.run;
    sent.done = served.done = true;
    remove(arrivals_, served);
    return has_relay_ ? release(sent) : remove(departures_, sent);
  }
}

void Joiner::remove(Queue& queue, Held& held) {
  if (!held.done && held.counts && !is_counted_by_sender(held)) output_(held.run, std::move(*held.exchange));
  tree_of(held.crossing).erase(held.in_bucket);
  held_bytes_ -= held.size;
  queue.erase(held.in_queue);
}

void Joiner::advance(Time now) {
  while (!departures_.empty() && departures_.begin()->first < now - wait_) {
    Held& own = departures_.begin()->second;
    if (own.crossing.is_rough && !has_relay_) {
      remove_first(departures_);
      continue;
    }
    resolve(own);
    release(own);
    own.in_queue = resolved_.insert(resolved_.end(), departures_.extract(departures_.begin()));
  }
  for (Queue* queue : {&resolved_, &arrivals_}) {
    while (!queue->empty() && queue->begin()->first < now - wait_ * 2) remove_first(*queue);
  }
  unmatched_connections_.erase(unmatched_connections_.begin(),
                               unmatched_connections_.lower_bound(now - wait_ * 2));
}

// Those of a run that are in its bucket, the earliest first.
std::vector<Joiner::Held*> Joiner::near(size_t run, bool arrives, const Crossing& crossing) {
  std::vector<Held*> found;
  const Bucket bucket(crossing.bucket, run, arrives);
  const Buckets& tree = tree_of(crossing);
  for (auto entry = tree.lower_bound(bucket);
       entry != tree.end() && entry->first == bucket && found.size() < kMostAlike; ++entry)
    found.push_back(entry->second);
  std::sort(found.begin(), found.end(),
            [](const Held* left, const Held* right) { return left->crossing.time < right->crossing.time; });
  return found;
}

Duration Joiner::gap(const Held& own, const Held& other) const {
  return std::chrono::abs(other.crossing.time - own.crossing.time - clocks_[own.run][other.run].offset);
}

Joiner::Held* Joiner::other_side(const Held& own, size_t run) {
  // A packet that its IP id or its connection tells from all others may have been held up, or sent again.
  const bool is_distinct = own.crossing.ip_id != 0 || own.crossing.protocol == Protocol::tcp;
  const Duration doubt = clocks_[own.run][run].doubt +
                         (is_distinct ? std::min<Duration>(runs_[own.run].header.timeout, 1h) * 2 : 0s);
  const auto open_within = [&](size_t where, bool arrives, Duration window) {
    std::vector<Held*> found = near(where, arrives, own.crossing);
    std::erase_if(found, [&](const Held* each) {
      if (own.crossing.is_rough) return each->done || !is_roughly_same(own, *each);
      return each->done || !each->crossing.looks_like(own.crossing) || gap(own, *each) > window;
    });
    return found;
  };
  const std::vector<Held*> candidates = open_within(run, true, doubt);
  if (candidates.empty() || candidates.front()->uncertain) return nullptr;
  if (own.crossing.is_rough) return candidates.front();
  // Tries that the clocks cannot tell apart are paired in order, if none of them was lost.
  const size_t tries = open_within(own.run, false, doubt * 2).size();
  const std::vector<Held*> arrivals = open_within(run, true, doubt * 3);
  if (tries == 1 || tries == arrivals.size()) return candidates.front();
  for (Held* each : arrivals) each->uncertain = true;
  return nullptr;
}

void Joiner::resolve(Held& own) {
  std::vector<Held*> sides;
  for (size_t run = 0; run < runs_.size(); run++) {
    const bool has_side =
        any_of(sides, [&](const Held* side) { return runs_[side->run].is_same_node_as(runs_[run]); });
    if (has_side || runs_[run].is_same_node_as(runs_[own.run]) ||
        runs_[run].is_same_node_as(runs_[own.served_by.value_or(own.run)]))
      continue;
    if (Held* side = other_side(own, run)) sides.push_back(side);
  }
  // Nodes that only pass it on, such as Mizar's bouncer, come before the server's.
  std::stable_partition(sides.begin(), sides.end(),
                        [](const Held* side) { return side->exchange->departure() != nullptr; });
  own.done = true;
  if (!own.counts || own.served_by) {
    for (Held* side : sides) side->done = !side->exchange->failed();
    return;
  }
  if (own.crossing.is_rough) {
    for (Held* side : sides) {
      side->done = true;
      adopt_backend(*own.exchange, *side->exchange);
    }
    return output_(own.run, std::move(*own.exchange));
  }
  size_t last_run = own.run;
  Crossing last = own.crossing;
  Address next_hop = own.exchange->next_hop;
  for (Held* side : sides) {
    if (own.exchange->departure() == nullptr) break;
    if (const Hop* onward = side->exchange->departure()) {
      last_run = side->run;
      last = Crossing::at(*side->exchange, *onward);
      next_hop = side->exchange->next_hop;
    }
    // A failure that is not this one's cause stays in the report.
    side->done = join(*own.exchange, Exchange(*side->exchange), clocks_[own.run][side->run]) ||
                 !side->exchange->failed();
  }
  const Exchange& exchange = *own.exchange;
  const Hop* departure = exchange.departure();
  if (exchange.failed() && exchange.finding->cause == "lost-outside" && departure != nullptr &&
      departure->step == Step::transmit && exchange.where.leg == Leg::request)
    judge_absence(own, last_run, last, next_hop);
  output_(own.run, std::move(*own.exchange));
}

// Whether a run has what may be that request, though NAT has changed it or it came late.
bool Joiner::may_have_come(const Held& own, const Crossing& last, size_t run) {
  const Duration doubt = clocks_[own.run][run].doubt;
  const Duration reach = doubt + std::min<Duration>(runs_[own.run].header.timeout, 1h) * 2;
  const Time time = common_time(own.run, own.crossing.time);
  const auto unmatched = unmatched_connections_.lower_bound(time - reach);
  if (last.protocol == Protocol::tcp &&
      std::any_of(unmatched, unmatched_connections_.upper_bound(time + reach),
                  [&](const auto& entry) { return entry.second == run; }))
    return true;
  const std::vector<Held*> tries = near(own.run, false, own.crossing);
  const std::vector<Held*> arrivals = near(run, true, last);
  return arrivals.size() == kMostAlike || any_of(arrivals, [&](const Held* each) {
           if (each->done || each->crossing.is_sibling_of(last)) return false;
           if (gap(own, *each) > reach) return last.ip_id != 0 && each->crossing.looks_like(last);
           const auto explains_it = [&](const Held* other) {
             return other != &own && other->crossing.looks_like(each->crossing) &&
                    gap(*other, *each) <= doubt;
           };
           return gap(own, *each) <= doubt || !any_of(tries, explains_it);
         });
}

void Joiner::judge_absence(Held& own, size_t last_run, const Crossing& last, Address next_hop) {
  const Tunnel tunnel = encrypting_tunnel(*own.exchange);
  std::string doubt;
  for (const Address& address : {last.tuple.dst.address, next_hop}) {
    for (size_t run = 0; run < runs_.size(); run++) {
      const ClockOffset& clock = clocks_[last_run][run];
      const Time from = last.time + clock.offset - clock.doubt;
      const Time until = from + clock.doubt * 2;
      if (holds(own.exchange->nodes, runs_[run].name) || !surveys_[run].had(address, from, until)) continue;
      // It must have had as long to come as its answer had.
      const Time due =
          last.time + clock.offset + runs_[own.run].header.timeout + (clock.assumed ? clock.doubt : 0s);
      std::string why = surveys_[run].doubt_about(last.tuple.dst.port, from, std::max(due, until));
      if (why.empty() && may_have_come(own, last, run)) why = "has what may be this query or a retry of it";
      if (why.empty() && common_time(run, from) <= overflow_until_) why = "has too many exchanges to search";
      const bool stood_by = surveys_[run].was_on_standby(from, until);
      if (why.empty() && stood_by && tunnel != Tunnel::none)
        why = "was on standby, which sees nothing encrypted";
      if (why.empty() && tunnel != Tunnel::none) {
        const Hop* outer = own.exchange->last_encrypted(Leg::request);
        const EncryptedDropIndex& drops = surveys_[run].encrypted_drops();
        // WireGuard tries a handshake every five seconds.
        const auto match = drops.find(
            outer != nullptr ? outer->outer_id() : 0, from - (outer != nullptr ? 0s : 6s),
            std::max(due, until),
            [&](const Address& sender) { return surveys_[last_run].had(sender, last.time, last.time); });
        if (match) return blame_encrypted_drop(*own.exchange, *match, runs_[run].name);
        why = drops.lacks_any(from, until)  ? "has more drops of encrypted packets than it could list"
              : tunnel == Tunnel::wireguard ? "cannot show what WireGuard discards"
              : outer == nullptr || !surveys_[run].follows_encryption() ? "may not show encrypted packets"
                                                                        : "";
      }
      if (why.empty()) return blame_the_way(*own.exchange, runs_[run].name, clock, stood_by);
      doubt =
          fmt::format("; whether it reached {} is not known, since that recording {}", runs_[run].name, why);
    }
    if (!doubt.empty()) break;
  }
  if (own.exchange->finding) own.exchange->finding->explanation += doubt;
}

std::vector<std::string> Joiner::remarks() const {
  std::vector<std::string> remarks;
  if (overflow_until_ != Time::min())
    remarks.emplace_back("some exchanges were not joined, since too many crossed between nodes at once");
  for (size_t run = 1; run < runs_.size(); run++) {
    const ClockOffset& clock = clocks_[0][run];
    const Duration ahead = clock.offset + runs_[run].header.wall_offset - runs_[0].header.wall_offset;
    if (clock.assumed || std::chrono::abs(ahead) < 1s) continue;
    remarks.push_back(fmt::format("the clock of {} is {} {} that of {}, by which all times are given",
                                  runs_[run].name, format_duration(std::chrono::abs(ahead)),
                                  ahead > 0s ? "ahead of" : "behind", runs_[0].name));
  }
  return remarks;
}

}  // namespace dnstrace
