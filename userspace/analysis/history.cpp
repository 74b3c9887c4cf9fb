#include "analysis/history.h"

namespace dnstrace {
namespace {

constexpr size_t kMostFacts = 65536;
constexpr Duration kMemory = 10min;
constexpr Duration kShortlyBefore = 30s;

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

uint64_t way_of(const Passage& passage, const Hop& exit) {
  const uint64_t place = mix(exit.netns, uint64_t{exit.ifindex} << 32);
  return mix(mix(mix(place, passage.gateway().value_or(Address()).hash()), exit.tuple.src.address.hash()),
             exit.tuple.dst.address.hash());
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

  if (journey.dns.question) note(Fact::asked, target.hash(), journey.start);
  if (journey.dns.question && backend != target) {
    note(Fact::translated, target.hash(), journey.start);
    note(Fact::backend, backend.hash(), journey.start);
  }
  if (!journey.answered_at || journey.client_netns == 0) return;
  note(Fact::backend_answered, backend.hash(), *journey.answered_at);
  note(Fact::next_hop_answered, next_hop.hash(), *journey.answered_at);
  any_passage(*journey.request, [&](const Passage& passage) {
    if (const Hop* exit = passage.exit())
      note(Fact::way_answered, way_of(passage, *exit), *journey.answered_at);
    return false;
  });
}

bool History::same_way_answered(const Passage& passage) const {
  const Hop* exit = passage.exit();
  return exit != nullptr && find(Fact::way_answered, way_of(passage, *exit)) >= exit->time - kShortlyBefore;
}

void History::forget_old(Time now) {
  if (now - swept_at_ < 1min) return;
  swept_at_ = now;
  // A full table must make room for what is happening now.
  const Duration memory = times_.size() < kMostFacts ? kMemory : kShortlyBefore;
  std::erase_if(times_, [&](const auto& entry) { return now - entry.second > memory; });
}

}  // namespace dnstrace
