#include "replay/encrypted_drop_index.h"

#include <utility>

namespace dnstrace {
namespace {

constexpr size_t kMostBytes = 2 << 20;
constexpr size_t kMostGaps = 1024;
constexpr size_t kMostIds = 65536;
constexpr Duration kLongestGroup = 3s;

// What a report takes from it.
Exchange gist_of(Exchange&& verdict) {
  Exchange gist{.finding = std::move(verdict.finding), .where = verdict.where, .hops = {verdict.where}};
  if (const Place* place = verdict.place_of(verdict.where)) gist.places = {*place};
  return gist;
}

size_t size_of(const Finding& finding) {
  constexpr size_t kForEachItem = 128;
  size_t size =
      2 * (sizeof(EncryptedDrops) + finding.explanation.size()) + finding.confirm.size() + finding.fix.size();
  for (const Evidence& evidence : finding.evidence) {
    size += kForEachItem;
    for (const auto& [name, value] : evidence.fields) {
      const auto* text = std::get_if<std::string>(&value);
      size += kForEachItem + (text != nullptr ? text->size() : 0);
      if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
        for (const std::string& item : *list) size += kForEachItem + item.size();
      }
    }
  }
  return size;
}

}  // namespace

void EncryptedDropIndex::add_gap(Time from, Time until) {
  if (gaps_.empty() || (from - gaps_.back().second > kLongestGroup && gaps_.size() < kMostGaps))
    gaps_.emplace_back(from, until);
  gaps_.back() = {std::min(gaps_.back().first, from), std::max(gaps_.back().second, until)};
}

bool EncryptedDropIndex::lacks_any(Time from, Time until) const {
  return any_of(gaps_, [&](const auto& gap) { return gap.first <= until && from <= gap.second; });
}

void EncryptedDropIndex::add(EncryptedDrops&& drops) {
  if (!drops.verdict.finding) return add_gap(drops.from, drops.until);
  const size_t size = size_of(*drops.verdict.finding);
  const std::vector<uint32_t> ids = std::exchange(drops.outer_ids, {});
  const Time time = drops.from;
  drops.more |= by_id_.size() + ids.size() > kMostIds;
  const std::pair key(drops.sender, drops.verdict.finding->explanation);
  const auto latest = latest_streaks_.find(key);
  EncryptedDrops* streak = latest != latest_streaks_.end() ? &streaks_[latest->second] : nullptr;
  if (streak != nullptr && streak->more == drops.more && drops.from - streak->until < kLongestGroup) {
    streak->until = std::max(streak->until, drops.until);
  } else if (bytes_ + size <= kMostBytes) {
    bytes_ += size;
    drops.verdict = gist_of(std::move(drops.verdict));
    latest_streaks_[key] = streaks_.size();
    streaks_.push_back(std::move(drops));
  } else {
    return add_gap(time, drops.until);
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
