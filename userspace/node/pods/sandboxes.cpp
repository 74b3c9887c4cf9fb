#include "node/pods/sandboxes.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "base/log.h"

namespace dnstrace {
namespace {

// A runtime that is still writing a file needs no warning.
constexpr Duration kTimeToWrite = 2s;
constexpr auto kCniCaches =
    std::to_array<std::string_view>({"/var/lib/cni/results", "/var/lib/cni/cache/results"});
// Stock, k3s and MicroK8s.
constexpr auto kContainerdStates = std::to_array<std::string_view>(
    {"/run/containerd", "/run/k3s/containerd", "/var/snap/microk8s/common/run/containerd"});
constexpr auto kCrioStates = std::to_array<std::string_view>({"/run/containers", "/var/lib/containers"});

}  // namespace

void Sandboxes::read(const std::string& path, Result<Sandbox> (*parse)(std::string_view), Files& before) {
  const auto status = host_.status(path);
  if (!status) return;
  File file{to_duration(status->st_mtim), status->st_size};
  const auto known = before.find(path);
  if (known != before.end() && known->second.changed == file.changed && known->second.size == file.size) {
    file = std::move(known->second);
  } else if (const auto text = host_.read(path); !text) {
    file.sandbox = text.error();
  } else if (file.sandbox = parse(*text); !file.sandbox) {
    file.sandbox = Error{fmt::format("{}{}: {}", host_.prefix(), path, file.sandbox.error().message)};
  }
  const bool is_settled = read_at_ == Time::min() ||
                          std::chrono::system_clock::now().time_since_epoch() - file.changed > kTimeToWrite;
  if (!file.sandbox && file.sandbox.error().code != ENOENT && is_settled)
    log::warn_once(file.sandbox.error().message + "; no pod is named from it");
  files_.emplace(path, std::move(file));
}

const std::vector<Sandbox>& Sandboxes::all(Time since) {
  if (read_at_ >= since) return all_;
  const Time now = monotonic_now();
  Files before = std::exchange(files_, {});
  const auto read_each = [&](const std::string& folder, std::string_view file, auto parse) {
    for (const std::string& name : host_.list(folder)) {
      if (!name.starts_with("cni-loopback-")) read(fmt::format("{}/{}{}", folder, name, file), parse, before);
    }
  };
  for (const std::string_view cache : kCniCaches) read_each(std::string(cache), "", parse_cni_result);
  for (const std::string_view state : kContainerdStates)
    read_each(fmt::format("{}/io.containerd.runtime.v2.task/k8s.io", state), "/config.json", parse_bundle);
  for (const std::string_view state : kCrioStates)
    read_each(fmt::format("{}/storage/overlay-containers", state), "/userdata/config.json", parse_bundle);
  read_at_ = now;

  std::multimap<Duration, const Sandbox*, std::greater<>> by_age;
  for (const auto& [path, file] : files_) {
    if (file.sandbox) by_age.emplace(file.changed, &*file.sandbox);
  }
  all_.clear();
  for (const auto& [changed, sandbox] : by_age) all_.push_back(*sandbox);
  for (const char* folder : {"/var/log/pods", "/var/log/containers"}) {
    for (const std::string& name : host_.list(folder)) all_.push_back(parse_log_name(name));
  }
  std::erase_if(all_, [](const Sandbox& sandbox) { return sandbox.pod.empty(); });
  return all_;
}

std::string Sandboxes::name_of(const Sandbox& owner, Time since) {
  if (owner.uid.empty()) return {};
  // A UID never changes its pod, so an old look will do if it has it.
  for (const Time read_after : {Time::min(), since}) {
    const Sandbox* found = first_of(all(read_after), [&](const Sandbox& each) {
      return each.uid == owner.uid || (!owner.id.empty() && each.id == owner.id);
    });
    if (found != nullptr) return found->pod;
  }
  return {};
}

}  // namespace dnstrace
