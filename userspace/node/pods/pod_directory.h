// Names pods from the node alone, with no API server.
#pragma once

#include <functional>

#include "model/resolv_conf.h"
#include "node/namespaces.h"
#include "node/pods/pod_history.h"
#include "node/pods/sandboxes.h"

namespace dnstrace {

class PodDirectory {
 public:
  // The first two must outlive it.
  PodDirectory(const Root& host, Namespaces& namespaces, NetnsId node, std::function<bool(NetnsId)> in_view)
      : host_(host), namespaces_(namespaces), node_(node), in_view_(std::move(in_view)), sandboxes_(host) {}

  // Call it often: a pod has to be named while it is there. `links_changed_at` is when a device last came or
  // went.
  void watch(Time now, Time links_changed_at);
  // Call it before asking for a name: a tracer that was held up has not looked at the pods that came
  // meanwhile.
  void follow_links(Time changed_at);

  // Each gives "NS/NAME", or nothing.
  std::string in(NetnsId netns, Time time);
  std::string at(const Address& address, Time time);
  // For a process on the host's network.
  std::string of(const Process& process, Time time);

  // Those that run now, by name; the ones on the host's network too.
  std::vector<LocalPod> list();
  // The one that a namespace's programs read, if it has its own. `pod` needs only `netns`.
  std::optional<ResolvConf> resolv_conf_of(const LocalPod& pod);

 private:
  void look();
  bool may_have_changed(Time time);
  bool is_starting(Time now) const;
  std::optional<LocalPod> identify(NetnsId netns, const Namespaces::Entry& entry, Time now);
  std::string pod_of_process(uint32_t pid, Time since);
  std::string identify(const Process& process, Time time);

  const Root& host_;
  Namespaces& namespaces_;
  NetnsId node_;
  std::function<bool(NetnsId)> in_view_;  // other nodes may share the kernel
  Sandboxes sandboxes_;
  PodHistory history_;
  Time links_changed_at_ = Time::min();
  Time scanned_at_{};  // for the last look
  Time confirmed_at_ = Time::min();
  bool awaits_names_ = false;
  bool has_new_unnamed_ = false;                 // it may have been starting at the first look
  std::optional<std::set<NetnsId>> never_pods_;  // those that had no name at the first look
  std::map<std::pair<uint32_t, uint32_t>, std::pair<Time, std::string>> senders_;  // by pid and IPC namespace
  std::map<uint32_t, uint32_t> ipc_members_;  // a process of each IPC namespace
  Time ipc_members_read_at_ = Time::min();
};

// One that cannot be read has no servers, and says why in `problems`.
ResolvConf read_resolv_conf(const Root& root, const std::string& path = "/etc/resolv.conf");

}  // namespace dnstrace
