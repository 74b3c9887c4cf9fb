// Answers questions about the running node, from netlink and /proc. It changes nothing.
#pragma once

#include <memory>

#include "kernel/netlink.h"
#include "node/topology.h"

namespace dnstrace {

class LiveNode final : public NodeState {
 public:
  // `path` names the node's namespace, and hides all but it and its pods. If it is empty the node is the
  // current namespace, and the whole kernel is in view.
  static Result<std::unique_ptr<LiveNode>> open(const std::string& path);

  const Netns& netns() const { return node_; }
  // Up to date with every change that the kernel announced before `since`.
  const Topology& topology(Time since);
  size_t pod_count();
  // Drops what is cached about namespaces that are no longer asked about.
  void forget_old(Time now);

  bool in_view(NetnsId netns, Time since) override;
  bool leads_outside(NetnsId netns, uint32_t ifindex, Time since) override;
  NamespaceName name_of(NetnsId netns) override;
  bool is_own_address(NetnsId netns, const Address& address, Time since) override;
  bool is_pod_address(NetnsId node, const Address& address, Time since) override;
  bool is_configured_resolver(NetnsId netns, uint32_t pid, const Address& address) override;
  std::optional<std::vector<Route>> routes_to(NetnsId netns, const Address& address, Time since) override;
  std::optional<std::vector<Listener>> listeners(NetnsId netns, Protocol protocol, Time since) override;
  bool has_nft_chain(NetnsId netns, const FilterVerdict& verdict) override;
  std::optional<NftRule> nft_rule(NetnsId netns, const FilterVerdict& verdict) override;
  std::optional<std::vector<LegacyDrop>> legacy_drops(NetnsId netns, const FilterVerdict& verdict,
                                                      Time since) override;

 private:
  template <typename T>
  struct Cached {
    std::optional<T> value;
    Time read_at = Time::min();
  };
  struct NftTable {
    uint32_t generation = 0;
    std::optional<std::map<uint64_t, NftRule>> rules;
  };
  struct Known {
    Time used_at{};
    Cached<std::vector<Link>> links;
    Cached<std::vector<Address>> addresses;
    Cached<std::vector<Route>> routes;
    std::map<Protocol, Cached<std::vector<Listener>>> listeners;
    std::map<std::pair<uint8_t, std::string>, NftTable> nft_tables;
    std::map<std::tuple<uint8_t, uint8_t, std::string>, Cached<std::vector<LegacyDrop>>> legacy_drops;
    Topology topology;  // for another node in the same kernel
  };

  LiveNode(Netns node, Netlink changes, NetnsId own, bool narrow)
      : node_(std::move(node)), changes_(std::move(changes)), own_(own), narrow_(narrow) {}

  Known& known(NetnsId netns);
  std::optional<Netns> open_netns(NetnsId netns, Time since);
  template <typename T, typename Read>
  const std::optional<T>& refresh(Cached<T>& cached, NetnsId netns, Time since, Read read);

  Netns node_;
  Netlink changes_;
  NetnsId own_;
  bool narrow_;
  Namespaces namespaces_;
  Topology topology_;
  bool topology_stale_ = true;
  Time changes_read_at_ = Time::min();
  std::map<NetnsId, Known> known_;
  Time now_{};
};

}  // namespace dnstrace
