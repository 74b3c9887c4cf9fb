#include "correlate/history.h"

#include "base/lists.h"

namespace dnstrace {
namespace {

constexpr size_t kMostFacts = 65536;
constexpr size_t kMostChanges = 1024;
constexpr Duration kMemory = 10min;
constexpr Duration kShortlyBefore = 30s;

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

uint64_t way_of(const Passage& passage, const Hop& exit) {
  const uint64_t place = mix(exit.netns, uint64_t{exit.ifindex} << 32);
  return mix(mix(place, passage.gateway().value_or(Address()).hash()), exit.tuple.dst.address.hash());
}

}  // namespace

void History::note(Fact fact, uint64_t hash, Time time) {
  const uint64_t key = mix(hash, static_cast<uint64_t>(fact));
  if (times_.size() < kMostFacts || times_.contains(key)) times_[key] = time;
}

std::optional<Time> History::find(Fact fact, uint64_t hash) const {
  const auto found = times_.find(mix(hash, static_cast<uint64_t>(fact)));
  return found == times_.end() ? std::nullopt : std::optional(found->second);
}

void History::note_query(const Address& target, const Address& backend, Time time) {
  note(Fact::asked, target.hash(), time);
  if (backend == target) return;
  note(Fact::translated, target.hash(), time);
  note(Fact::backend, backend.hash(), time);
}

void History::add(const Journey& journey, const Address& next_hop) {
  if (!journey.request) return;
  const Address& target = journey.asked.dst.address;
  const Tuple& last = journey.request->last().tuple;
  const Address& backend = last.dst.address;
  // A busy client would repeat all of this thousands of times a second.
  const uint64_t gist = mix(mix(mix(target.hash(), backend.hash()), last.src.address.hash()),
                            next_hop.hash() + (journey.answered_at ? 1 : 0));
  if (gist == last_noted_.first && journey.start - last_noted_.second < 10ms) return;
  last_noted_ = {gist, journey.start};

  if (journey.dns.question) note_query(target, backend, journey.start);
  if (!journey.answered_at || journey.client_netns == 0) return;
  note(Fact::backend_answered, backend.hash(), *journey.answered_at);
  if (journey.nat && journey.dns.rcode.value_or(0) == 0)
    note(Fact::served, target.hash() * 31 + backend.hash(), journey.start);
  if (last.src.address != journey.asked.src.address) note(Fact::masqueraded, backend.hash(), journey.start);
  note(Fact::next_hop_answered, next_hop.hash(), *journey.answered_at);
  any_passage(*journey.request, [&](const Passage& passage) {
    if (const Hop* exit = passage.exit()) {
      const uint64_t way = way_of(passage, *exit);
      note(Fact::way_answered, way, *journey.answered_at);
      note(Fact::source_answered, mix(way, exit->tuple.src.address.hash()), *journey.answered_at);
    }
    return false;
  });
}

void History::add_from_standby(const Journey& journey) {
  if (!journey.request || !journey.dns.question) return;
  const Address& backend = journey.request->last().tuple.dst.address;
  note_query(journey.asked.dst.address, backend, journey.start);
  if (journey.answered_at && journey.client_netns != 0) note_standby_answer(backend, *journey.answered_at);
}

void History::add(const NodeChange& change) {
  if (change.object == "ruleset") rules_changed_at_ = change.time;
  if (change.object != "route" && change.object != "ip-rule") return;
  if (routing_changes_.size() >= kMostChanges) routing_changes_.pop_front();
  routing_changes_.push_back({change.netns, change.earliest, change.prefix});
}

bool History::same_way_answered(const Passage& passage, bool same_source) const {
  const Hop* exit = passage.exit();
  if (exit == nullptr) return false;
  const uint64_t way = way_of(passage, *exit);
  const auto answered = same_source ? find(Fact::source_answered, mix(way, exit->tuple.src.address.hash()))
                                    : find(Fact::way_answered, way);
  if (!answered || *answered < exit->time - kShortlyBefore) return false;
  // A change that may have come just before the first of the two does not separate them.
  return !any_of(routing_changes_, [&](const RoutingChange& change) {
    return change.netns == exit->netns && change.earliest > std::min(*answered, exit->time) &&
           change.earliest < std::max(*answered, exit->time) &&
           (!change.prefix || change.prefix->contains(exit->tuple.dst.address));
  });
}

void History::forget_old(Time now) {
  if (now - swept_at_ < 1min) return;
  swept_at_ = now;
  // A full table must make room for what is happening now.
  const Duration memory = times_.size() < kMostFacts ? kMemory : kShortlyBefore;
  std::erase_if(times_, [&](const auto& entry) { return now - entry.second > memory; });
}

}  // namespace dnstrace
