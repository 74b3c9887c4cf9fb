// Finds Services in the node's NAT rules and wherever a plugin keeps them, and remembers what it found.
#pragma once

#include <map>
#include <set>

#include "dataplane/plugin.h"

namespace dnstrace {

class Services {
 public:
  explicit Services(NodeState& node, Plugins plugins = all_plugins()) : node_(node), plugins_(plugins) {}

  void on_tick(Time now);
  // In a burst, verdicts come between ticks. What is read for one must serve the earlier queries too.
  void note_time(Time past) { now_ = std::max(now_, past); }
  // `local` is for a client in the node's own namespace. Never null.
  std::shared_ptr<const Service> find(NetnsId node, bool local, Protocol protocol, const Endpoint& address,
                                      Time since);
  // A few addresses of Services on a port.
  const std::vector<Address>& addresses_on(NetnsId node, bool ipv6, Protocol protocol, uint16_t port,
                                           Time since);
  // Those on a UDP port, by address.
  std::map<Address, std::shared_ptr<const Service>> on_port(NetnsId node, bool ipv6, uint16_t port,
                                                            Time since);

  // The "NS/NAME" of those that the node's NAT rules name. It reads them all, so it is slow.
  const std::set<std::string>& names(NetnsId node, Time since);

 private:
  template <typename T>
  using Dated = std::pair<Time, T>;

  Service read(NetnsId node, bool local, Protocol protocol, const Endpoint& address, Time since);
  Service read_rules(NetnsId node, bool local, Protocol protocol, const Endpoint& address, Time since);

  NodeState& node_;
  Plugins plugins_;
  std::map<std::tuple<NetnsId, bool, Protocol, Endpoint>, Dated<std::shared_ptr<const Service>>> known_;
  std::map<std::tuple<NetnsId, bool, Protocol, uint16_t>, Dated<std::vector<Address>>> ports_;
  std::map<NetnsId, Dated<std::set<std::string>>> names_;
  Time now_{};
};

}  // namespace dnstrace
