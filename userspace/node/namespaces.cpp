#include "node/namespaces.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "kernel/processes.h"

namespace dnstrace {
namespace {

const std::string kFolder = "/run/netns/";
const std::string kOlderFolder = "/var/run/netns/";
const std::string kDockerFolder = "/run/docker/netns/";

}  // namespace

const std::map<NetnsId, Namespaces::Entry>& Namespaces::all(Time since) {
  if (scanned_at_ >= since) return entries_;
  scanned_at_ = monotonic_now();
  // A verdict comes some seconds after its packet. Any longer, and the number may be another's.
  constexpr Duration kMemory = 15s;
  std::erase_if(named_, [&](const auto& entry) { return scanned_at_ - entry.second.first > kMemory; });
  for (auto& [id, entry] : std::exchange(entries_, {})) {
    if (entry.name.empty()) {
      named_.erase(id);
    } else {
      named_[id] = {scanned_at_, std::move(entry)};
    }
  }
  bound_.clear();
  struct stat status {};
  if (stat("/proc/self/ns/net", &status) != 0) return entries_;
  device_ = status.st_dev;
  const auto note = [&](const std::string& path) -> Entry* {
    if (stat(path.c_str(), &status) != 0 || status.st_dev != device_) return nullptr;
    return &entries_.try_emplace(status.st_ino, Entry{path, to_duration(status.st_mtim)}).first->second;
  };

  // /var/run is a link to /run on most hosts, and runtimes use either name.
  const bool is_linked = host_.is_same_file(kFolder, kOlderFolder);
  for (const std::string& folder : {kFolder, kOlderFolder, kDockerFolder}) {
    if (is_linked && folder == kOlderFolder) continue;
    for (const std::string& name : host_.list(folder)) {
      const std::string path = folder + name;
      Entry* entry = note(host_.prefix() + path);
      if (entry == nullptr) continue;
      if (entry->name.empty()) entry->name = name;
      const Binding binding{static_cast<NetnsId>(status.st_ino), to_duration(status.st_mtim)};
      bound_[path] = binding;
      if (is_linked && folder == kFolder) bound_[kOlderFolder + name] = binding;
    }
  }
  for (const uint32_t pid : list_processes()) {
    if (Entry* entry = note("/proc/" + std::to_string(pid) + "/ns/net")) entry->pids.push_back(pid);
  }
  for (const std::string& path : added_) note(path);
  return entries_;
}

bool Namespaces::are_in_place() const {
  return std::all_of(entries_.begin(), entries_.end(), [](const auto& known) {
    const auto& [id, entry] = known;
    struct stat status {};
    return stat(entry.path.c_str(), &status) == 0 && status.st_ino == id &&
           (entry.name.empty() || to_duration(status.st_mtim) == entry.made);
  });
}

void Namespaces::add(const std::string& path) {
  added_.push_back(path);
  all(monotonic_now());
}

Namespaces::Binding Namespaces::bound_at(const std::string& path) {
  const auto [entry, added] = bound_.try_emplace(path);
  if (const auto status = added ? host_.status(path) : std::nullopt; status && status->st_dev == device_)
    entry->second = {static_cast<NetnsId>(status->st_ino), to_duration(status->st_mtim)};
  return entry->second;
}

const Namespaces::Entry* Namespaces::find(NetnsId id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second;
}

const Namespaces::Entry* Namespaces::find_or_recall(NetnsId id) const {
  const auto lately = named_.find(id);
  return entries_.contains(id) || lately == named_.end() ? find(id) : &lately->second.second;
}

std::optional<Netns> Namespaces::open(NetnsId id, Time since) {
  for (const Time fresh_since : {Time::min(), since}) {
    all(fresh_since);
    const Entry* entry = find(id);
    if (entry == nullptr) continue;
    // The path may lead elsewhere by now.
    if (auto netns = Netns::open(entry->path); netns && netns->inode() == id) return std::move(*netns);
  }
  return std::nullopt;
}

}  // namespace dnstrace
