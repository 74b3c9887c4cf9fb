#include "node/namespaces.h"

#include <sys/stat.h>

namespace dnstrace {

const std::map<NetnsId, Namespaces::Entry>& Namespaces::all(Time since) {
  if (scanned_at_ >= since) return entries_;
  scanned_at_ = monotonic_now();
  entries_.clear();
  struct stat status {};
  if (stat("/proc/self/ns/net", &status) != 0) return entries_;
  const dev_t namespace_device = status.st_dev;
  const auto add = [&](const std::string& path) -> Entry* {
    if (stat(path.c_str(), &status) != 0 || status.st_dev != namespace_device) return nullptr;
    return &entries_.try_emplace(status.st_ino, Entry{path}).first->second;
  };

  for (const std::string folder : {"/run/netns/", "/var/run/netns/", "/run/docker/netns/"}) {
    for (const std::string& name : list_folder(folder)) {
      if (Entry* entry = add(folder + name); entry != nullptr && entry->name.empty()) entry->name = name;
    }
  }
  for (const std::string& name : list_folder("/proc")) {
    const auto pid = parse_number<uint32_t>(name);
    if (Entry* entry = pid ? add("/proc/" + name + "/ns/net") : nullptr) entry->pids.push_back(*pid);
  }
  return entries_;
}

const Namespaces::Entry* Namespaces::find(NetnsId id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second;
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
