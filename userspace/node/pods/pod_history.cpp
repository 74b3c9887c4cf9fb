#include "node/pods/pod_history.h"

#include "base/lists.h"

namespace dnstrace {
namespace {

constexpr Duration kMemory = 2min;

}  // namespace

void PodHistory::update(Time now, std::vector<LocalPod> pods, const std::set<NetnsId>& namespaces,
                        Duration wall_offset) {
  std::erase_if(lifetimes_, [&](const auto& entry) { return entry.second.until < now - kMemory; });
  std::erase_if(present_since_, [&](const auto& entry) { return !namespaces.contains(entry.first); });
  for (const NetnsId netns : namespaces) present_since_.try_emplace(netns, looked_at_);

  std::map<NetnsId, LocalPod> found;
  for (LocalPod& pod : pods) found.emplace(pod.netns, std::move(pod));
  for (auto& [netns, lifetime] : lifetimes_) {
    if (lifetime.until != Time::max()) continue;
    if (const auto same = found.find(netns); same != found.end() && same->second.name == lifetime.pod.name) {
      lifetime.pod = std::move(found.extract(same).mapped());
    } else if (namespaces.contains(netns)) {
      // The number changed hands at some time between two looks, so that time is nobody's.
      lifetime.until = looked_at_;
      present_since_[netns] = now;
    } else {
      lifetime.until = now;
    }
  }
  for (auto& [netns, pod] : found) {
    Time from = present_since_.try_emplace(netns, looked_at_).first->second;
    // The namespace's own age is better than a look's, unless the wall clock has been set since.
    if (const Time made(pod.netns_made - wall_offset);
        !pod.netns_file.empty() && made <= now &&
        (made > from || (in(netns, made) == nullptr && made > now - kMemory)))
      from = made;
    lifetimes_.emplace(netns, Lifetime{std::move(pod), from});
  }
  looked_at_ = now;
}

const LocalPod* PodHistory::in(NetnsId netns, Time time) const {
  for (auto [entry, end] = lifetimes_.equal_range(netns); entry != end; ++entry) {
    if (entry->second.covers(time)) return &entry->second.pod;
  }
  return nullptr;
}

const LocalPod* PodHistory::at(const Address& address, Time time) const {
  const LocalPod* found = nullptr;
  for (const auto& [netns, lifetime] : lifetimes_) {
    if (!lifetime.covers(time) || !holds(lifetime.pod.addresses, address)) continue;
    if (found != nullptr) return nullptr;
    found = &lifetime.pod;
  }
  return found;
}

std::vector<LocalPod> PodHistory::living() const {
  std::vector<LocalPod> pods;
  for (const auto& [netns, lifetime] : lifetimes_) {
    if (lifetime.until == Time::max()) pods.push_back(lifetime.pod);
  }
  return pods;
}

}  // namespace dnstrace
