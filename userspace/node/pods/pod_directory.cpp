#include "node/pods/pod_directory.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "kernel/host.h"
#include "kernel/processes.h"
#include "node/rtnetlink.h"

namespace dnstrace {
namespace {

// A pod's files are written a moment after its veth is made.
constexpr Duration kTimeToStart = 20s;
constexpr Duration kWhileStarting = 250ms;
// A pod without a veth comes and goes unannounced.
constexpr Duration kWhileUnknown = 1s;
constexpr Duration kWhileQuiet = 5s;
constexpr Duration kWhileInPlace = 30s;
constexpr Duration kSenderMemory = 30s;
constexpr size_t kMostSenders = 4096;
constexpr size_t kMostProcessesAsked = 32;

Sandbox owner_of(uint32_t pid) {
  const auto text = read_file(fmt::format("/proc/{}/cgroup", pid));
  return text ? parse_cgroups(*text) : Sandbox();
}

// Its age and its pid.
std::pair<Duration, uint32_t> oldest_of(const std::vector<uint32_t>& pids) {
  std::pair<Duration, uint32_t> oldest{};
  for (size_t i = 0; i < std::min(pids.size(), kMostProcessesAsked); i++) {
    if (const Duration age = status_of_process(pids[i]).age; age > oldest.first + 5ms || i == 0)
      oldest = {age, pids[i]};
  }
  return oldest;
}

// A visitor, such as nsenter from a debugging pod, is younger than the pod's own first process.
Sandbox owner_of_oldest(const std::vector<uint32_t>& pids) {
  return pids.empty() ? Sandbox() : owner_of(oldest_of(pids).second);
}

std::vector<Address> addresses_in(const Namespaces::Entry& entry) {
  const auto netns = Netns::open(entry.path);
  auto addresses = netns ? read_addresses(*netns) : netns.error();
  if (!addresses) return {};
  std::erase_if(*addresses, [](const Address& each) { return !each.reaches_others(); });
  return *addresses;
}

// It asks nothing but the scan: a pod that dies during a look must not seem to have left its number to
// another namespace.
bool is_still_there(const LocalPod& pod, const Namespaces::Entry& entry) {
  if (!pod.netns_file.empty()) return entry.made == pod.netns_made;
  return any_of(pod.pids, [&](uint32_t pid) { return holds(entry.pids, pid); });
}

}  // namespace

ResolvConf read_resolv_conf(const Root& root, const std::string& path) {
  constexpr size_t kLargest = 65536;
  const auto text = root.read(path, kLargest);
  if (!text) return {.file = root.prefix() + path, .problems = {text.error().message}};
  return ResolvConf::parse(*text, root.prefix() + path);
}

std::optional<LocalPod> PodDirectory::identify(NetnsId netns, const Namespaces::Entry& entry, Time now) {
  const Sandbox owner = owner_of_oldest(entry.pids);
  LocalPod pod{.netns = netns};
  for (const Sandbox& sandbox : sandboxes_.all(now)) {
    // A path through /proc outlives its process, and then leads to another process.
    if (sandbox.netns.empty() || sandbox.netns.starts_with("/proc/") ||
        namespaces_.bound_at(sandbox.netns).netns != netns)
      continue;
    if (pod.addresses.empty()) pod.addresses = addresses_in(entry);
    const bool has_other_owner = !owner.uid.empty() && !sandbox.uid.empty() && sandbox.uid != owner.uid;
    const bool has_other_addresses =
        !sandbox.addresses.empty() && !pod.addresses.empty() &&
        !any_of(sandbox.addresses, [&](const Address& each) { return holds(pod.addresses, each); });
    if (has_other_owner || has_other_addresses || (!pod.name.empty() && pod.name != sandbox.pod)) continue;
    pod.name = sandbox.pod;
    pod.netns_file = sandbox.netns;
    pod.netns_made = namespaces_.bound_at(sandbox.netns).made;
    if (pod.resolv_conf_file.empty()) pod.resolv_conf_file = sandbox.resolv_conf;
  }
  if (pod.name.empty()) pod.name = sandboxes_.name_of(owner, now);
  return pod.name.empty() ? std::nullopt : std::optional(pod);
}

void PodDirectory::look() {
  const Time now = monotonic_now();
  std::vector<LocalPod> pods;
  std::set<NetnsId> present;
  std::set<NetnsId> unnamed;
  const Duration lately = now.time_since_epoch() + wall_clock_offset() - kTimeToStart;
  has_new_unnamed_ = false;
  for (const auto& [netns, entry] : namespaces_.all(now)) {
    present.insert(netns);
    if (netns == node_) continue;
    const LocalPod* known = history_.in(netns, now);
    auto pod = known != nullptr && is_still_there(*known, entry) ? *known : identify(netns, entry, now);
    if (!pod) {
      unnamed.insert(netns);
      has_new_unnamed_ |= !entry.name.empty() && entry.made > lately;
      continue;
    }
    pod->pids = entry.pids;
    if (pod->addresses.empty()) pod->addresses = addresses_in(entry);
    pods.push_back(std::move(*pod));
  }
  if (!never_pods_) never_pods_ = unnamed;
  std::erase_if(*never_pods_, [&](NetnsId netns) { return !unnamed.contains(netns); });
  awaits_names_ = unnamed.size() > never_pods_->size();
  history_.update(now, std::move(pods), present, wall_clock_offset());
  scanned_at_ = namespaces_.scanned_at();
  confirmed_at_ = now;
}

// A look asks every process of the node for its namespace, so it is put off while the known ones stay as they
// are.
bool PodDirectory::may_have_changed(Time time) {
  if (confirmed_at_ >= time - kWhileQuiet) return false;
  confirmed_at_ = monotonic_now();
  return awaits_names_ || has_new_unnamed_ || history_.looked_at() < time - kWhileInPlace ||
         namespaces_.scanned_at() != scanned_at_ || !namespaces_.are_in_place();
}

bool PodDirectory::is_starting(Time now) const {
  return awaits_names_ && now - kTimeToStart < links_changed_at_;
}

void PodDirectory::watch(Time now, Time links_changed_at) {
  follow_links(links_changed_at);
  if (is_starting(now) && now - history_.looked_at() > kWhileStarting) look();
}

void PodDirectory::follow_links(Time changed_at) {
  if (std::exchange(links_changed_at_, changed_at) != changed_at) look();
}

std::string PodDirectory::in(NetnsId netns, Time time) {
  if (netns == 0 || netns == node_) return {};
  const Time looked_at = history_.looked_at();
  if (looked_at < time - kWhileUnknown && (may_have_changed(time) || !history_.has_seen(netns))) look();
  const LocalPod* pod = history_.in(netns, time);
  // Its files may have been written since the last look.
  if (pod == nullptr && is_starting(time) && history_.looked_at() < time && !never_pods_->contains(netns)) {
    look();
    pod = history_.in(netns, time);
  }
  return pod != nullptr ? pod->name : std::string();
}

std::string PodDirectory::at(const Address& address, Time time) {
  if (history_.looked_at() < time - kWhileQuiet) look();
  const LocalPod* pod = history_.at(address, time);
  return pod != nullptr && in_view_(pod->netns) ? pod->name : std::string();
}

std::string PodDirectory::pod_of_process(uint32_t pid, Time since) {
  return sandboxes_.name_of(owner_of(pid), since);
}

// A client such as dig is gone before it can be asked. Its pod's other processes share its IPC namespace.
std::string PodDirectory::identify(const Process& process, Time time) {
  const bool is_there =
      process.ipc_namespace == 0 ||
      (in_first_pid_namespace() && namespace_of_process(process.pid, "ipc") == process.ipc_namespace);
  if (const Sandbox owner = is_there ? owner_of(process.pid) : Sandbox(); !owner.uid.empty())
    return sandboxes_.name_of(owner, time);
  if (process.ipc_namespace == 0 || process.ipc_namespace == namespace_of_process(1, "ipc")) return {};

  const auto find_member = [&] {
    const auto member = ipc_members_.find(process.ipc_namespace);
    return member != ipc_members_.end() && namespace_of_process(member->second, "ipc") == member->first
               ? member->second
               : 0;
  };
  if (find_member() == 0 && ipc_members_read_at_ < time) {
    ipc_members_read_at_ = monotonic_now();
    ipc_members_.clear();
    for (const uint32_t pid : list_processes())
      ipc_members_.try_emplace(namespace_of_process(pid, "ipc"), pid);
  }
  return pod_of_process(find_member(), time);
}

std::string PodDirectory::of(const Process& process, Time time) {
  if (process.pid == 0) return {};
  if (senders_.size() >= kMostSenders) {
    std::erase_if(senders_, [&](const auto& entry) { return time - entry.second.first > kSenderMemory; });
    if (senders_.size() >= kMostSenders / 2) senders_.clear();
  }
  const auto [entry, added] = senders_.try_emplace({process.pid, process.ipc_namespace});
  if (added || time - entry->second.first > kSenderMemory) entry->second = {time, identify(process, time)};
  return entry->second.second;
}

std::vector<LocalPod> PodDirectory::list() {
  look();
  std::map<std::string, LocalPod> by_name;
  if (const Namespaces::Entry* node = namespaces_.find(node_)) {
    for (const uint32_t pid : node->pids) {
      const std::string name = pod_of_process(pid, history_.looked_at());
      if (!name.empty())
        by_name.try_emplace(name, LocalPod{name, node_, true}).first->second.pids.push_back(pid);
    }
  }
  // A pod may make more namespaces for itself. Its own is the one that a runtime's file names, or else the
  // one that it began in.
  const auto claim = [](const LocalPod& pod) {
    return std::pair(!pod.netns_file.empty(), oldest_of(pod.pids).first);
  };
  for (LocalPod& pod : history_.living()) {
    if (!in_view_(pod.netns)) continue;
    const auto [other, added] = by_name.try_emplace(pod.name, pod);
    if (!added && claim(pod) > claim(other->second)) other->second = std::move(pod);
  }
  std::vector<LocalPod> pods;
  pods.reserve(by_name.size());
  for (auto& [name, pod] : by_name) pods.push_back(std::move(pod));
  return pods;
}

std::optional<ResolvConf> PodDirectory::resolv_conf_of(const LocalPod& pod) {
  if (pod.netns == node_ && !pod.on_host_network) return std::nullopt;
  namespaces_.all(monotonic_now() - kWhileUnknown);
  const Namespaces::Entry* entry = pod.on_host_network ? nullptr : namespaces_.find(pod.netns);
  std::vector<uint32_t> pids = entry != nullptr ? entry->pids : pod.pids;
  pids.resize(std::min(pids.size(), kMostProcessesAsked));
  std::erase_if(pids, [uid = owner_of_oldest(pids).uid](uint32_t pid) { return owner_of(pid).uid != uid; });
  // The sandbox's own process comes first, and resolves nothing.
  std::reverse(pids.begin(), pids.end());

  std::optional<ResolvConf> unusable;
  for (const uint32_t pid : pids) {
    const auto root = Root::of_process(pid);
    if (!root || root->is_same_as(host_)) continue;
    ResolvConf conf = read_resolv_conf(*root);
    if (!conf.servers.empty()) {
      if (unusable)
        conf.problems.insert(conf.problems.end(), unusable->problems.begin(), unusable->problems.end());
      return conf;
    }
    if (!unusable) unusable = std::move(conf);
  }
  if (unusable) return unusable;
  const LocalPod* known = history_.in(pod.netns, monotonic_now());
  // `ip netns exec` puts the second in place.
  for (const std::string& file :
       {known != nullptr ? known->resolv_conf_file : "",
        entry != nullptr && !entry->name.empty() ? "/etc/netns/" + entry->name + "/resolv.conf" : ""}) {
    if (!file.empty() && host_.status(file)) return read_resolv_conf(host_, file);
  }
  return std::nullopt;
}

}  // namespace dnstrace
