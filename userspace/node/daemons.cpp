#include "node/daemons.h"

#include <fmt/core.h>
#include <unistd.h>

#include <ctime>

#include "base/lists.h"
#include "kernel/netns.h"

namespace dnstrace {
namespace {

constexpr Duration kInterval = 1s;
constexpr Duration kShortlyBefore = 5min;
// A new process may not have run exec yet.
constexpr Duration kTimeToSettle = 3s;
constexpr auto kDaemons = std::to_array<std::string_view>(
    {"kubelet", "kubelite", "k3s-server", "k3s-agent", "containerd", "crio", "dockerd", "kube-proxy"});

struct ProcessStatus {
  std::string name;
  bool alive = false;
  Duration age{};
};

// "PID (NAME) STATE ...", where the name may hold anything. The start is on the clock that counts suspends.
ProcessStatus status_of(uint32_t pid) {
  constexpr size_t kStartField = 19;
  const auto text = read_file(fmt::format("/proc/{}/stat", pid));
  if (!text) return {};
  const size_t open = text->find('(');
  const size_t close = text->rfind(')');
  if (open >= close || close == std::string::npos) return {};
  const auto fields = split(std::string_view(*text).substr(close + 1), " ");
  if (fields.size() <= kStartField) return {};
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  const Duration started =
      Duration(1s) / sysconf(_SC_CLK_TCK) * parse_number<int64_t>(fields[kStartField]).value_or(0);
  return {text->substr(open + 1, close - open - 1), fields[0] != "Z",
          uptime.tv_sec * 1s + Duration(uptime.tv_nsec) - started};
}

}  // namespace

void DaemonWatch::look_at(uint32_t pid, Sighting& sighting, std::vector<NodeChange>& changes) {
  const ProcessStatus status = status_of(pid);
  if (!status.alive || !holds(kDaemons, status.name)) return;
  if (netns_ != 0) {
    const auto netns = Netns::open(fmt::format("/proc/{}/ns/net", pid));
    if (!netns || netns->inode() != netns_) return;
  }
  sighting.daemon = status.name;
  if (!polled_at_ && status.age > kShortlyBefore) return;
  const Time started = monotonic_now() - status.age;
  std::string detail = fmt::format("{} (pid {})", status.name, pid);
  if (!polled_at_) detail += fmt::format(", {} before the trace", format_duration(status.age));
  changes.push_back({.time = started,
                     .earliest = started,
                     .object = "process",
                     .action = stopped_.erase(status.name) > 0 ? "restarted" : "started",
                     .detail = std::move(detail)});
}

void DaemonWatch::poll(Time now, std::vector<NodeChange>& changes) {
  if (polled_at_ && now - *polled_at_ < kInterval) return;
  std::map<uint32_t, Sighting> gone = std::exchange(processes_, {});
  for (const std::string& name : list_folder("/proc")) {
    const auto pid = parse_number<uint32_t>(name);
    if (!pid) continue;
    auto known = gone.extract(*pid);
    if (known && !known.mapped().daemon.empty() && !status_of(*pid).alive) {
      gone.insert(std::move(known));
    } else {
      processes_[*pid] =
          known ? std::move(known.mapped()) : Sighting{"", polled_at_ ? now : now - kTimeToSettle};
    }
  }
  const size_t first_stop = changes.size();
  for (const auto& [pid, sighting] : gone) {
    if (sighting.daemon.empty()) continue;
    stopped_.insert(sighting.daemon);
    changes.push_back({.time = now,
                       .earliest = polled_at_.value_or(now),
                       .object = "process",
                       .action = "stopped",
                       .detail = fmt::format("{} (pid {})", sighting.daemon, pid)});
  }
  for (auto& [pid, sighting] : processes_) {
    if (sighting.daemon.empty() && now - sighting.first_seen <= kTimeToSettle)
      look_at(pid, sighting, changes);
  }
  // A stop is only known to lie between two looks, but it came before any restart.
  for (size_t i = first_stop; i < changes.size(); i++) {
    if (changes[i].action != "restarted") continue;
    for (size_t stop = first_stop; stop < i && changes[stop].action == "stopped"; stop++) {
      changes[stop].time = std::min(changes[stop].time, changes[i].time);
    }
  }
  polled_at_ = now;
}

}  // namespace dnstrace
