#include "correlate/forwarding.h"

namespace dnstrace {
namespace {

// A forwarder passes a question on at once. A client, or CoreDNS's loop check, asks again only after a
// timeout.
constexpr Duration kLongestRelay = 400ms;
// Another client's question cannot be such a second try, so a throttled server may take a resolver's timeout
// over it.
constexpr Duration kLongestFirstRelay = 5s;

}  // namespace

void Forwarding::Unrelayed::forget_old(Time now) {
  if (now - span_start_ < kLongestFirstRelay) return;
  const bool is_next_span = now - span_start_ < kLongestFirstRelay * 2;
  in_last_span_ = is_next_span ? in_this_span_ : 0;
  in_this_span_ = 0;
  span_start_ = is_next_span ? span_start_ + kLongestFirstRelay : now;
}

void Forwarding::Unrelayed::add(Time now) {
  forget_old(now);
  in_this_span_++;
}

bool Forwarding::Unrelayed::take_one(Time now) {
  forget_old(now);
  uint32_t& oldest = in_last_span_ > 0 ? in_last_span_ : in_this_span_;
  if (oldest == 0) return false;
  oldest--;
  return true;
}

void Forwarding::on_settled(const Journey& query) {
  const uint64_t key = key_of(query, query.client_netns);
  if (Asking& asking = slot(key).asking; asking.key == key && asking.open > 0) asking.open--;
}

void Forwarding::on_delivered(Journey& query, const Hop& arrival) {
  const uint64_t key = key_of(query, arrival.netns);
  const uint16_t port = arrival.tuple.dst.port;
  Slot& server = slot(key);
  if (query.client_netns != arrival.netns) {
    if (server.from_elsewhere.key != key) server.unrelayed = {};
    server.unrelayed.add(arrival.time);
    server.from_elsewhere = {key, query.id, arrival.time, 0, port, {.began_elsewhere = true}};
    return;
  }
  const auto follow = [&](const Arrival& before, Duration longest) {
    const Duration gap = query.start - before.time;
    if (before.key != key || before.is_answered || before.port != port || gap < 0s || gap >= longest) return;
    query.self_query = before.chain;
    query.self_query.is_prompt = gap < kLongestRelay;
    if (query.self_query.depth < UINT16_MAX) query.self_query.depth++;
  };
  const Arrival& own = server.from_itself;
  if (own.sender != 0 && own.sender == query.process.pid) follow(own, kLongestRelay);
  if (!query.self_query.began_elsewhere) follow(server.from_elsewhere, kLongestFirstRelay);
  // Each client accounts for one query, or the relays for several would add up to a loop. So does one that
  // was answered from a cache, which may then be refreshed.
  if (server.from_elsewhere.key == key && server.unrelayed.take_one(arrival.time))
    query.self_query.depth = std::min<uint16_t>(query.self_query.depth, 1);
  server.from_itself = {key, query.id, arrival.time, query.process.pid, port, query.self_query};
}

void Forwarding::on_reply(const Journey& query, NetnsId server) {
  Slot& known = slot(key_of(query, server));
  Arrival& asked = query.client_netns == server ? known.from_itself : known.from_elsewhere;
  if (asked.query == query.id) asked.is_answered = true;
}

bool Forwarding::is_asking(uint64_t question_hash, NetnsId netns) const {
  const uint64_t key = key_of(question_hash, netns);
  const Asking& asking = slots_[key % kSlots].asking;
  return asking.key == key && asking.open > 0;
}

}  // namespace dnstrace
