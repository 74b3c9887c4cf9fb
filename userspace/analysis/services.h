// Services, as kube-proxy left them in the node's rules or in IPVS.
#pragma once

#include <map>

#include "model/node_state.h"

namespace dnstrace {

struct Service {
  enum class Mode : uint8_t { none, iptables, nftables, ipvs };

  Mode mode = Mode::none;  // none if the node has no rule for the address
  std::string name;        // "kube-system/kube-dns"; empty where the mode records none
  std::string port_name;
  std::vector<Endpoint> backends;
  // Whether those are all that the rules can translate the address to, and the rules were current.
  bool complete = false;
  Time read_at{};

  bool exists() const { return mode != Mode::none; }
};

std::string_view name_of(Service::Mode mode);
// Fills in the names if a chain's name or a comment holds them.
void read_service_name(const std::vector<std::string>& chains, const std::vector<std::string>& comments,
                       Service& service);

class Services {
 public:
  explicit Services(NodeState& node) : node_(node) {}

  void on_tick(Time now);
  // `local` is for a client in the node's own namespace. Never null.
  std::shared_ptr<const Service> find(NetnsId node, bool local, Protocol protocol, const Endpoint& address,
                                      Time since);
  // A few addresses of Services on a port.
  const std::vector<Address>& addresses_on(NetnsId node, bool ipv6, Protocol protocol, uint16_t port,
                                           Time since);
  // Those on a UDP port, by address.
  std::map<Address, std::shared_ptr<const Service>> on_port(NetnsId node, bool ipv6, uint16_t port,
                                                            Time since);

 private:
  template <typename T>
  using Dated = std::pair<Time, T>;

  Service read(NetnsId node, bool local, Protocol protocol, const Endpoint& address, Time since);

  NodeState& node_;
  std::map<std::tuple<NetnsId, bool, Protocol, Endpoint>, Dated<std::shared_ptr<const Service>>> known_;
  std::map<std::tuple<NetnsId, bool, Protocol, uint16_t>, Dated<std::vector<Address>>> ports_;
  Time now_{};
};

}  // namespace dnstrace
