// Notices changes to the node's links, addresses, routes, rulesets and tc programs.
#pragma once

#include <map>

#include "kernel/netlink.h"
#include "model/network.h"
#include "node/daemons.h"
#include "node/rules/nftables.h"
#include "node/tcx_watch.h"

namespace dnstrace {

class ChangeWatch {
 public:
  // How often it looks for what the kernel does not announce. It looks once more when the pace quickens.
  enum class Pace : uint8_t { busy, quiet, standby };

  // `node` must outlive it. With `narrow`, only that namespace's daemons count.
  static Result<ChangeWatch> start(const Netns& node, bool narrow);

  // What has changed since the last call. The first also gives daemons that started a short while ago.
  std::vector<NodeChange> poll(Time now, Pace pace);

 private:
  ChangeWatch(const Netns& node, Netlink notifications, bool narrow)
      : node_(&node), notifications_(std::move(notifications)), daemons_(narrow ? node.inode() : 0) {}

  Status read_present_state();
  void on_link(const NetlinkMessage& message);
  void on_address(const NetlinkMessage& message);
  void on_route(const NetlinkMessage& message);
  void on_tc_filter(const NetlinkMessage& message);
  void add_tc_change(const TcxWatch::Change& change);
  void poll_nftables(Time now);
  void poll_legacy_tables(Time now);
  NodeChange& add(std::string_view object, std::string_view action, std::string detail, bool routine);
  bool leads_to_pod(const Link* link) const;

  const Netns* node_;
  Netlink notifications_;
  DaemonWatch daemons_;
  TcxWatch tcx_;
  std::vector<Link> links_;
  std::vector<uint32_t> uplinks_;
  std::optional<Nftables> nftables_;
  std::optional<uint32_t> generation_;
  std::optional<std::map<Table, uint32_t>> legacy_sizes_;
  std::vector<NodeChange> found_;
  Time searched_at_{};
  Time polled_at_{};
  Time nftables_polled_at_{};
  Time legacy_polled_at_{};
  Time pod_link_added_at_ = Time::min();
};

}  // namespace dnstrace
