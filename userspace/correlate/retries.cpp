#include "correlate/retries.h"

#include <utility>

namespace dnstrace {
namespace {

// Sooner than this, it is a parallel query to another server.
constexpr Duration kShortestWait = 100ms;
constexpr Duration kLongestWait = 31s;
constexpr size_t kMostOpen = 65536;

// A local process may retry with a new DNS id. Of a remote client only the id is known.
uint64_t asker_and_question(const Journey& query) {
  uint64_t hash = query.process.pid != 0 ? query.process.pid : query.dns.id.value_or(0);
  hash = hash * 0x100000001b3 + query.asked.src.address.hash();
  return hash ^ query.question_hash;
}

}  // namespace

std::optional<RecordId> RetryLinker::begin(const Journey& query) {
  if (open_.size() >= kMostOpen) open_.clear();
  const Try earlier = std::exchange(open_[asker_and_question(query)], Try{query.id, query.start});
  const Duration wait = query.start - earlier.start;
  if (earlier.id == 0 || wait > kLongestWait || (wait < kShortestWait && !earlier.refused))
    return std::nullopt;
  return earlier.id;
}

void RetryLinker::succeeded(const Journey& query) {
  open_.erase(asker_and_question(query));
}

void RetryLinker::refused(const Journey& query) {
  const auto found = open_.find(asker_and_question(query));
  if (found != open_.end() && found->second.id == query.id) found.value().refused = true;
}

void RetryLinker::forget_old(Time now) {
  if (now - last_sweep_ < kLongestWait) return;
  last_sweep_ = now;
  // A new table gives back the room that an outage took.
  for (const auto& [hash, earlier] : std::exchange(open_, {})) {
    if (now - earlier.start <= kLongestWait) open_.emplace(hash, earlier);
  }
}

}  // namespace dnstrace
