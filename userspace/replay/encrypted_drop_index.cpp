#include "replay/encrypted_drop_index.h"

#include <utility>

namespace dnstrace {
namespace {

constexpr size_t kMostStreaks = 1024;
constexpr size_t kMostIds = 65536;
constexpr Duration kLongestGroup = 3s;

}  // namespace

void EncryptedDropIndex::add(EncryptedDrops&& drops) {
  if (!drops.verdict.failed()) return;
  const std::vector<uint32_t> ids = std::exchange(drops.outer_ids, {});
  const Time time = drops.from;
  drops.more |= by_id_.size() + ids.size() > kMostIds;
  const std::pair key(drops.sender, drops.verdict.finding->explanation);
  const auto latest = latest_streaks_.find(key);
  EncryptedDrops* streak = latest != latest_streaks_.end() ? &streaks_[latest->second] : nullptr;
  if (streak != nullptr && streak->more == drops.more && drops.from - streak->until < kLongestGroup) {
    streak->until = std::max(streak->until, drops.until);
  } else if (streaks_.size() < kMostStreaks) {
    latest_streaks_[key] = streaks_.size();
    streaks_.push_back(std::move(drops));
  } else {
    full_since_ = std::min(full_since_, time);
    return;
  }
  for (const uint32_t id : ids) {
    if (by_id_.size() < kMostIds) by_id_.emplace(id, std::pair(time, latest_streaks_[key]));
  }
}

std::optional<EncryptedDropIndex::Match> EncryptedDropIndex::find(
    uint32_t outer_id, Time from, Time until, const std::function<bool(const Address&)>& is_sender) const {
  for (auto [entry, end] = by_id_.equal_range(outer_id); entry != end; ++entry) {
    const auto& [time, streak] = entry->second;
    if (from - kLongestGroup <= time && time <= until) return Match{&streaks_[streak].verdict, true};
  }
  const EncryptedDrops* streak = first_of(streaks_, [&](const EncryptedDrops& each) {
    return (each.more || outer_id == 0) && each.from <= until && from <= each.until && is_sender(each.sender);
  });
  return streak != nullptr ? std::optional(Match{&streak->verdict}) : std::nullopt;
}

}  // namespace dnstrace
