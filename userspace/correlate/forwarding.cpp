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

void Forwarding::on_settled(const Journey& query) {
  auto& asking = slot(query, query.client_netns).asking;
  if (asking.second == query.id) asking = {};
}

void Forwarding::on_delivered(Journey& query, const Hop& arrival) {
  const uint64_t key = key_of(query, arrival.netns);
  auto& before = slot(query, arrival.netns).unanswered;
  const bool from_itself = query.client_netns == arrival.netns;
  const Duration gap = query.start - before.time;
  const bool is_first_relay = before.chain.began_elsewhere && before.chain.depth == 0;
  const bool same_relay = before.sender == 0 || before.sender == query.process.pid;
  if (from_itself && same_relay && before.key == key && before.port == arrival.tuple.dst.port && gap >= 0s &&
      gap < (is_first_relay ? kLongestFirstRelay : kLongestRelay)) {
    query.self_query = before.chain;
    query.self_query.is_prompt = gap < kLongestRelay;
    if (query.self_query.depth < UINT16_MAX) query.self_query.depth++;
  }
  before = {key, arrival.time, arrival.tuple.dst.port, from_itself ? query.process.pid : 0,
            from_itself ? query.self_query : SelfQuery{0, true}};
}

void Forwarding::on_reply(const Journey& query, NetnsId server) {
  auto& before = slot(query, server).unanswered;
  if (before.key == key_of(query, server)) before.key = 0;
}

std::optional<RecordId> Forwarding::open_query(uint64_t question_hash, NetnsId netns) const {
  const uint64_t key = key_of(question_hash, netns);
  const auto& asking = slots_[key % kSlots].asking;
  return asking.first == key ? std::optional(asking.second) : std::nullopt;
}

}  // namespace dnstrace
