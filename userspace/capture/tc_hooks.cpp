#include "capture/tc_hooks.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/log.h"
#include "kernel/bpf_programs.h"

namespace dnstrace {
namespace {

constexpr uint32_t kBeforeAllOthers = 1U << 3;

}  // namespace

TcHooks::TcHooks(const Netns& netns, Clsact clsact, TcMode mode, Programs programs)
    : netns_(netns), clsact_(std::move(clsact)), mode_(mode), programs_(programs) {}

TcHooks::~TcHooks() {  // NOLINT(bugprone-exception-escape): each Result is tested before it is read
  for (const auto& [ifindex, device] : devices_) {
    if (device.attached && mode_ != TcMode::tcx) clsact_.detach(ifindex);
  }
}

Status TcHooks::attach_tcx(uint32_t ifindex, Device& device) {
  const auto visit = NetnsVisit::enter(netns_);
  if (!visit) return visit.error();
  std::vector<UniqueFd> links;
  for (const auto& [program, direction] :
       {std::pair{programs_.ingress, kTcxIngress}, {programs_.egress, kTcxEgress}}) {
    bpf_attr request;
    std::memset(&request, 0, sizeof(request));
    request.link_create.prog_fd = program;
    request.link_create.target_ifindex = ifindex;
    request.link_create.attach_type = direction;
    request.link_create.flags = kBeforeAllOthers;
    UniqueFd link(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request))));
    if (!link) return system_error("cannot attach through tcx", errno);
    links.push_back(std::move(link));
  }
  device.tcx_links = std::move(links);
  return {};
}

Status TcHooks::attach_clsact(uint32_t ifindex, const Device& device) {
  if (device.qdisc == Clsact::Qdisc::ingress) return Error{"an ingress qdisc is in the way"};
  const bool create = device.qdisc == Clsact::Qdisc::none;
  // While the kernel adds or removes one, it drops all that the device should send, with or without a queue.
  if (create && needs_qdiscs())
    return Error{"adding a qdisc drops packets for a moment; --tc clsact allows that"};
  // The program that removed it may be about to add its own, and would fail on finding ours.
  if (create && device.was_displaced) return Error{"another program removed the qdisc"};
  return clsact_.attach(ifindex, create, programs_.ingress, programs_.egress);
}

void TcHooks::check_place(uint32_t ifindex, Device& device) {
  const auto place = clsact_.place_on(ifindex);
  if (!place) return log::debug(place.error().message);
  device.problem = *place == Clsact::Place::behind ? "for packets that an earlier filter decides on" : "";
  if (*place != Clsact::Place::displaced) return;
  clsact_.detach(ifindex);
  device = {.name = device.name, .qdisc = device.qdisc, .was_displaced = true};
}

// A plugin may add or remove its qdisc and its filters at any time.
void TcHooks::follow_plugins() {
  const auto changed = clsact_.take_changed_devices();
  if (!changed) log::debug(changed.error().message);
  if (devices_.empty()) return;
  const auto qdiscs = clsact_.qdiscs();
  if (!qdiscs) log::debug(qdiscs.error().message);
  for (auto& [ifindex, device] : devices_) {
    if (device.attached && (!changed || changed->contains(ifindex))) check_place(ifindex, device);
    if (!qdiscs) continue;
    const auto found = qdiscs->find(ifindex);
    const Clsact::Qdisc qdisc = found == qdiscs->end() ? Clsact::Qdisc::none : found->second;
    device.is_due |= std::exchange(device.qdisc, qdisc) != qdisc && !device.attached;
  }
}

void TcHooks::update(const std::vector<Link>& links, Time deadline) {
  is_behind_ = false;
  const auto has_time = [&] {
    is_behind_ = is_behind_ || monotonic_now() >= deadline;
    return !is_behind_;
  };
  std::map<uint32_t, Device> gone = std::exchange(devices_, {});
  for (const Link& link : links) {
    auto known = gone.extract(link.ifindex);
    Device& device = devices_[link.ifindex];
    if (known) device = std::move(known.mapped());
    device.name = link.name;
  }
  if (mode_ != TcMode::tcx) follow_plugins();
  for (auto& [ifindex, device] : devices_) {
    if (!device.is_due || !has_time()) continue;
    device.is_due = false;
    const Status status = mode_ == TcMode::tcx ? attach_tcx(ifindex, device) : attach_clsact(ifindex, device);
    device.attached = static_cast<bool>(status);
    device.problem = status ? "" : status.error().message;
    if (status && mode_ != TcMode::tcx) check_place(ifindex, device);
  }
  while (!gone.empty()) {
    auto device = gone.extract(gone.begin());
    if (!device.mapped().attached) continue;
    if (!has_time()) {
      devices_.insert(std::move(device));
    } else if (mode_ != TcMode::tcx) {
      clsact_.detach(device.key());
    }
  }
}

size_t TcHooks::attached_count() const {
  return std::count_if(devices_.begin(), devices_.end(),
                       [](const auto& entry) { return entry.second.attached; });
}

std::map<std::string, std::vector<std::string>> TcHooks::skipped(bool for_payloads) const {
  std::map<std::string, std::vector<std::string>> names;
  for (const auto& [ifindex, device] : devices_) {
    const bool is_left_out = needs_qdiscs() && device.qdisc == Clsact::Qdisc::none;
    if (!device.problem.empty() && (for_payloads || !is_left_out))
      names[device.problem].push_back(device.name);
  }
  return names;
}

}  // namespace dnstrace
