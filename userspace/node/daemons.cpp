#include "node/daemons.h"

#include <fmt/core.h>

#include <utility>

#include "base/lists.h"
#include "kernel/processes.h"

namespace dnstrace {
namespace {

constexpr Duration kInterval = 1s;
constexpr Duration kShortlyBefore = 5min;
// A new process may not have run exec yet.
constexpr Duration kTimeToSettle = 3s;
constexpr auto kDaemons = std::to_array<std::string_view>(
    {"kubelet", "kubelite", "k3s-server", "k3s-agent", "containerd", "crio", "dockerd", "kube-proxy"});

}  // namespace

void DaemonWatch::look_at(uint32_t pid, Sighting& sighting, std::vector<NodeChange>& changes) {
  const ProcessStatus status = status_of_process(pid);
  sighting.is_settled = !status.alive || status.age > kTimeToSettle;
  if (!status.alive || !holds(kDaemons, status.name)) return;
  if (netns_ != 0 && namespace_of_process(pid, "net") != netns_) return;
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

bool DaemonWatch::misses_a_daemon() const {
  return !stopped_.empty() || any_of(processes_, [](const auto& process) {
    return !process.second.daemon.empty() && !status_of_process(process.first).alive;
  });
}

void DaemonWatch::poll(Time now, Duration between_listings, std::vector<NodeChange>& changes) {
  if (polled_at_ && !is_new_period(listed_at_, now, between_listings)) {
    if (!is_new_period(*polled_at_, now, kInterval)) return;
    if (!misses_a_daemon()) {
      polled_at_ = now;
      return;
    }
  }
  listed_at_ = now;
  std::map<uint32_t, Sighting> gone = std::exchange(processes_, {});
  for (const uint32_t pid : list_processes()) {
    auto known = gone.extract(pid);
    if (known && !known.mapped().daemon.empty() && !status_of_process(pid).alive) {
      gone.insert(std::move(known));
    } else {
      processes_[pid] = known ? std::move(known.mapped()) : Sighting();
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
    if (sighting.daemon.empty() && !sighting.is_settled) look_at(pid, sighting, changes);
  }
  // A stop is only known to lie between two looks. It came before a restart, unless the two overlapped.
  for (size_t i = first_stop; i < changes.size(); i++) {
    if (changes[i].action != "restarted") continue;
    for (size_t stop = first_stop; stop < i && changes[stop].action == "stopped"; stop++) {
      changes[stop].time = std::max(changes[stop].earliest, std::min(changes[stop].time, changes[i].time));
    }
  }
  polled_at_ = now;
}

}  // namespace dnstrace
