#include "correlate/encrypted_drops.h"

#include <algorithm>

namespace dnstrace {
namespace {

constexpr size_t kMostRemembered = 1024;
// Each costs a verdict.
constexpr size_t kMostGroups = 16;
constexpr size_t kMostIds = 256;
constexpr Duration kLongestSilence = 1s + kGrace;

}  // namespace

EncryptedDrops* EncryptedDropLog::add(const EncryptedDrop& drop) {
  const Hop& hop = drop.hop;
  if (latest_.size() == kMostRemembered) latest_.pop_front();
  latest_.push_back(drop);

  if (drop.more_follow) note_unlisted(hop.time, hop.time + kLongestSilence);
  auto group = std::ranges::find_if(groups_, [&](const Group& each) {
    return each.first.tuple == hop.tuple && each.first.netns == hop.netns &&
           each.first.drop_kind == hop.drop_kind;
  });
  const bool is_first = group == groups_.end();
  if (is_first && groups_.size() == kMostGroups) {
    note_unlisted(hop.time, hop.time);
    return nullptr;
  }
  if (is_first) group = groups_.insert(group, {hop, {hop.tuple.src.address, hop.time}});
  EncryptedDrops& drops = group->drops;
  drops.until = std::max(drops.until, hop.time + (drop.more_follow ? kLongestSilence : 0s));
  drops.more |= drop.more_follow || drops.outer_ids.size() == kMostIds;
  if (drops.outer_ids.size() < kMostIds) drops.outer_ids.push_back(hop.outer_id());
  return is_first ? &drops : nullptr;
}

void EncryptedDropLog::note_unlisted(Time from, Time until) {
  if (!unlisted_) unlisted_ = EncryptedDrops{.from = from, .more = true};
  unlisted_->until = std::max(unlisted_->until, until);
}

void EncryptedDropLog::close_groups(Time began_by, const std::function<void(EncryptedDrops&&)>& take) {
  for (; !groups_.empty() && groups_.front().drops.from <= began_by; groups_.pop_front())
    take(std::move(groups_.front().drops));
  if (!unlisted_ || unlisted_->from > began_by) return;
  take(std::move(*unlisted_));
  unlisted_.reset();
}

const Hop* EncryptedDropLog::with_id(uint32_t outer_id, Time from) const {
  const EncryptedDrop* found = first_of(latest_, [&](const EncryptedDrop& each) {
    return each.hop.outer_id() == outer_id && each.hop.time >= from;
  });
  return found != nullptr ? &found->hop : nullptr;
}

const Hop* EncryptedDropLog::latest_from(const Address& sender, Time from, Time until) const {
  const auto found = std::find_if(latest_.rbegin(), latest_.rend(), [&](const EncryptedDrop& each) {
    return each.hop.tuple.src.address == sender && each.hop.time <= until &&
           each.hop.time + (each.more_follow ? kLongestSilence : 0s) >= from;
  });
  return found != latest_.rend() ? &found->hop : nullptr;
}

}  // namespace dnstrace
