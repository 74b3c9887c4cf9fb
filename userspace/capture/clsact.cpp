#include "capture/clsact.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "base/lists.h"
#include "base/log.h"
#include "base/text.h"

namespace dnstrace {
namespace {

constexpr uint32_t kIngress = TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS);
constexpr uint32_t kEgress = TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS);
// A priority holds filters of one kind and protocol, so taking a usual one would make other programs fail.
// This one still comes before those that the kernel chooses, as it does for Calico.
constexpr uint32_t kOwnPriority = 5353;
constexpr std::string_view kOwnerPrefix = "dnstrace-";
constexpr std::string_view kQdiscSuffix = "+qdisc";

std::string owner_name(uint32_t token) {
  return fmt::format("{}{:08x}", kOwnerPrefix, token);
}

tcmsg tc_header(uint32_t ifindex, uint32_t parent, uint32_t handle, uint32_t info = 0) {
  return {
      .tcm_ifindex = static_cast<int>(ifindex), .tcm_handle = handle, .tcm_parent = parent, .tcm_info = info};
}

NetlinkRequest qdisc_request(uint16_t type, uint16_t flags, uint32_t ifindex) {
  NetlinkRequest request(type, flags, tc_header(ifindex, TC_H_CLSACT, TC_H_MAKE(TC_H_CLSACT, 0)));
  request.put(TCA_KIND, "clsact");
  return request;
}

NetlinkRequest filter_request(uint16_t type, uint16_t flags, uint32_t ifindex, uint32_t parent,
                              uint32_t handle, uint32_t priority) {
  NetlinkRequest request(type, flags, tc_header(ifindex, parent, handle, priority << 16 | htons(ETH_P_ALL)));
  request.put(TCA_KIND, "bpf");
  return request;
}

// Abstract socket names belong to the network namespace, so this works across containers too.
Result<UniqueFd> claim_name(const Netns& netns, const std::string& name) {
  const auto visit = NetnsVisit::enter(netns);
  if (!visit) return visit.error();
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = name.copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  if (bind(fd.get(), reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + size) !=
      0) {
    return system_error("cannot claim " + name, errno);
  }
  return fd;
}

}  // namespace

Result<Clsact> Clsact::open(const Netns& netns) {
  auto netlink = Netlink::open(netns, NETLINK_ROUTE);
  if (!netlink) return netlink.error();

  // It doubles as the filters' handle, far from the small numbers that plugins use.
  const uint32_t token = std::random_device()() >> 2 | 0x40000000;
  auto presence = claim_name(netns, owner_name(token));
  if (!presence) return presence.error();
  return Clsact(netns, std::move(*netlink), std::move(*presence), token);
}

Result<std::map<uint32_t, Clsact::Qdisc>> Clsact::qdiscs() {
  std::map<uint32_t, Qdisc> found;
  NetlinkRequest request(RTM_GETQDISC, NLM_F_DUMP, tcmsg{});
  const Status status = netlink_.ask(request, [&](const NetlinkMessage& message) {
    const std::string kind = message.attributes<tcmsg>().text(TCA_KIND);
    if (kind == "clsact" || kind == "ingress")
      found[message.header<tcmsg>().tcm_ifindex] = kind == "clsact" ? Qdisc::clsact : Qdisc::ingress;
  });
  if (!status) return status.error();
  return found;
}

Result<std::set<uint32_t>> Clsact::take_changed_devices() {
  // Not before it is needed, since a subscriber that reads nothing slows the kernel's other users of tc.
  if (!notifications_) {
    auto opened = Netlink::open(*netns_, NETLINK_ROUTE, RTMGRP_TC);
    if (!opened) return opened.error();
    notifications_ = std::move(*opened);
  }
  std::set<uint32_t> devices;
  const bool is_complete = notifications_->read_notifications([&](const NetlinkMessage& message) {
    if (message.type == RTM_DELQDISC || message.type == RTM_NEWTFILTER || message.type == RTM_DELTFILTER)
      devices.insert(message.header<tcmsg>().tcm_ifindex);
  });
  if (!is_complete) return Error{"more tc changes came at once than could be read"};
  return devices;
}

// The kernel lists filters in the order in which they run.
Result<Clsact::Place> Clsact::place_on(uint32_t ifindex) {
  const auto filters = filters_of(ifindex);
  if (!filters) return filters.error();
  Place place = Place::first;
  for (const uint32_t parent : {kIngress, kEgress}) {
    const auto own = std::find_if(filters->begin(), filters->end(), [&](const Filter& each) {
      return each.parent == parent && each.owner == owner_name(token_);
    });
    if (own == filters->end()) return Place::displaced;
    for (auto other = filters->begin(); other != own; ++other) {
      if (other->parent != parent || !other->owner.empty() || other->chain != 0) continue;
      if (other->can_share) return Place::displaced;
      place = Place::behind;
    }
  }
  return place;
}

Result<std::vector<Clsact::Filter>> Clsact::filters_of(uint32_t ifindex) {
  std::vector<Filter> filters;
  for (const uint32_t parent : {kIngress, kEgress}) {
    NetlinkRequest request(RTM_GETTFILTER, NLM_F_DUMP, tc_header(ifindex, parent, 0));
    const Status status = netlink_.ask(request, [&](const NetlinkMessage& message) {
      const Attributes attributes = message.attributes<tcmsg>();
      const auto header = message.header<tcmsg>();
      Filter filter{parent, header.tcm_handle, header.tcm_info >> 16,
                    attributes.number<uint32_t>(TCA_CHAIN).value_or(0)};
      if (attributes.text(TCA_KIND) == "bpf") {
        // Each priority is listed once with no handle, ahead of its filters.
        if (filter.handle == 0) return;
        filter.can_share = TC_H_MIN(header.tcm_info) == htons(ETH_P_ALL) && filter.chain == 0;
        const std::string name = attributes.nested(TCA_OPTIONS).text(TCA_BPF_NAME);
        if (name.starts_with(owner_name(filter.handle))) filter.owner = owner_name(filter.handle);
        filter.owns_qdisc = !filter.owner.empty() && name.ends_with(kQdiscSuffix);
      }
      filters.push_back(std::move(filter));
    });
    if (!status) return status.error();
  }
  return filters;
}

// Among BPF filters of one priority the newest runs first, so joining a plugin's puts this one before it.
Status Clsact::add_filter(uint32_t ifindex, uint32_t parent, int program, bool owns_qdisc,
                          const std::vector<Filter>& others) {
  uint32_t priority = kOwnPriority;
  for (const Filter& other : others) {
    if (other.parent == parent && other.can_share && other.owner.empty())
      priority = std::min(priority, other.priority);
  }
  NetlinkRequest request =
      filter_request(RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_EXCL, ifindex, parent, token_, priority);
  request.nest(TCA_OPTIONS, [&] {
    request.put(TCA_BPF_FD, program)
        .put(TCA_BPF_NAME, owner_name(token_) + std::string(owns_qdisc ? kQdiscSuffix : ""))
        .put(TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT)
        .put(TCA_BPF_FLAGS_GEN, TCA_CLS_FLAGS_SKIP_HW);
  });
  return netlink_.ask(request);
}

Status Clsact::attach(uint32_t ifindex, bool create_qdisc, int ingress_program, int egress_program) {
  bool made_qdisc = false;
  if (create_qdisc) {
    NetlinkRequest request = qdisc_request(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL, ifindex);
    if (const Status status = netlink_.ask(request); !status)
      return system_error("cannot add clsact", status.error().code);
    made_qdisc = true;
  }
  const auto found = filters_of(ifindex);
  const std::vector<Filter> others = found ? *found : std::vector<Filter>();
  // The last tracer to leave removes a qdisc that the first one made.
  const bool owns_qdisc =
      made_qdisc || any_of(others, [](const Filter& filter) { return filter.owns_qdisc; });
  Status status = add_filter(ifindex, kIngress, ingress_program, owns_qdisc, others);
  if (status) status = add_filter(ifindex, kEgress, egress_program, owns_qdisc, others);
  if (status) return status;
  remove(
      ifindex, [&](const Filter& filter) { return filter.owner == owner_name(token_); }, made_qdisc);
  if (status.error().code == EINVAL)
    return Error{"another kind of filter holds its priority, or the qdisc has just gone"};
  return system_error("cannot add a filter", status.error().code);
}

void Clsact::remove(uint32_t ifindex, const std::function<bool(const Filter&)>& is_unwanted,
                    bool made_qdisc) {
  const auto before = filters_of(ifindex);
  if (!before) return;
  for (const Filter& filter : *before) {
    if (filter.owner.empty() || !is_unwanted(filter)) continue;
    made_qdisc |= filter.owns_qdisc;
    NetlinkRequest request =
        filter_request(RTM_DELTFILTER, 0, ifindex, filter.parent, filter.handle, filter.priority);
    if (const Status status = netlink_.ask(request); !status) log::debug(status.error().message);
  }
  if (!made_qdisc) return;
  if (const auto after = filters_of(ifindex); after && after->empty()) {
    NetlinkRequest request = qdisc_request(RTM_DELQDISC, 0, ifindex);
    if (const Status status = netlink_.ask(request); !status) log::debug(status.error().message);
  }
}

void Clsact::detach(uint32_t ifindex) {
  remove(
      ifindex, [&](const Filter& filter) { return filter.owner == owner_name(token_); }, false);
}

void Clsact::clear_leftovers() {
  const auto devices = qdiscs();
  if (!devices) return log::debug(devices.error().message);
  for (const auto& [ifindex, qdisc] : *devices) {
    if (qdisc != Qdisc::clsact) continue;
    remove(
        ifindex, [&](const Filter& filter) { return static_cast<bool>(claim_name(*netns_, filter.owner)); },
        false);
  }
}

}  // namespace dnstrace
