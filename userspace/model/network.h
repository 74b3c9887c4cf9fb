// The parts of a network namespace that diagnosis reads.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/event.h"

namespace dnstrace {

struct Program {
  std::string name;  // of a BPF program, or the kind of another tc filter
  uint32_t id = 0;   // zero if it is not BPF
};

// What a BPF program may do, by its instructions. Programs that it calls do not count.
struct ProgramEffects {
  Program program;
  uint32_t results = 0;  // a bit for each result from 0 to 31 that it may return
};

struct Link {
  static constexpr uint8_t kForwarding = 3;  // BR_STATE_FORWARDING

  uint32_t ifindex = 0;
  std::string name;
  std::string kind;  // "veth", "vxlan", "loopback"; empty for hardware
  uint32_t master = 0;
  std::optional<int32_t> peer_nsid;
  uint32_t peer_ifindex = 0;
  bool up = false;
  bool carrier = false;
  std::optional<bool> hairpin;  // of a bridge's port
  uint32_t mtu = 0;
  Mac mac{};
  std::string qdisc;
  std::optional<Duration> age;
  std::optional<Program> xdp;
  bool xdp_is_generic = false;
  std::vector<Prefix> addresses;
  // Of a bridge's port.
  bool isolated = false;
  uint8_t port_state = kForwarding;
  // Of a bridge.
  bool filters_vlans = false;
  // Of a VXLAN or Geneve device; AttachedNode adds WireGuard's port. With `peers_elsewhere`, a program or a
  // route names each packet's peer.
  uint16_t udp_port = 0;
  bool peers_elsewhere = false;

  bool is_pair() const { return kind == "veth" || kind == "netkit"; }
  bool is_tunnel() const;
  bool owns(const Address& address) const;
  bool is_on_link(const Address& address) const;
};

constexpr uint32_t kMainTable = 254;
constexpr uint32_t kLocalTable = 255;

struct Route {
  static constexpr uint8_t kKernel = 2;  // the `protocol` of a route that came with an address

  enum class Type : uint8_t { unicast, blackhole, unreachable, prohibit, next_table, other };
  struct NextHop {
    uint32_t device = 0;
    Address gateway;
  };

  Type type = Type::unicast;
  Prefix prefix;
  uint32_t table = 0;
  uint32_t metric = 0;
  uint8_t protocol = 0;
  std::vector<NextHop> next_hops;
};

// An entry of `ip rule`.
struct PolicyRule {
  uint32_t priority = 0;
  bool ipv6 = false;
  bool inverted = false;
  std::optional<Prefix> src;
  std::optional<Prefix> dst;
  std::string in_device;
  uint32_t mark = 0;
  uint32_t mark_mask = 0;
  uint8_t protocol = 0;
  std::pair<uint16_t, uint16_t> src_ports{0, 65535};
  std::pair<uint16_t, uint16_t> dst_ports{0, 65535};
  bool has_other_selectors = false;
  Route::Type action = Route::Type::unicast;  // unicast for a look-up in `table`
  uint32_t table = 0;
  int suppress_up_to = -1;  // routes with a prefix this short do not count
};

struct Listener {
  Endpoint endpoint;
  std::string process;
  uint32_t pid = 0;
  bool pid_is_global = true;  // false inside a PID namespace, as on kind, where hooks give other numbers

  // dnsmasq forks a worker for each TCP client.
  bool is_owned_by(const Process& other) const {
    const bool has_its_name = process == other.name.view();
    return pid != 0 &&
           (pid_is_global ? pid == other.pid || (pid == other.parent_pid && has_its_name) : has_its_name);
  }
};

struct IpvsService {
  Protocol protocol = Protocol::udp;
  Endpoint address;
  std::vector<Endpoint> servers;  // those that take new flows
};

struct IpvsFlow {
  Protocol protocol = Protocol::udp;
  Tuple asked;
  Endpoint server;
  Duration expires{};
};

// One table serves all namespaces.
struct NeighbourTable {
  bool ipv6 = false;
  uint32_t entries = 0;
  std::array<uint32_t, 3> thresholds{};
  uint64_t overflows = 0;
};

// An entry of `ip neigh`; or of `bridge fdb`, where the address is that of a tunnel's far end.
struct Neighbour {
  uint32_t ifindex = 0;
  Address address;
  std::optional<Mac> mac;
  bool is_permanent = false;
};

// A line of `bridge vlan`, for a port or for the bridge itself.
struct PortVlans {
  uint32_t ifindex = 0;
  std::optional<uint16_t> untagged;  // the VLAN that frames without a tag are put in
  std::vector<std::pair<uint16_t, uint16_t>> ranges;
};

// An NFQUEUE that a program reads.
struct NetfilterQueue {
  uint16_t number = 0;
  uint32_t waiting = 0;
  uint32_t overflows = 0;  // of the queue or of its reader's socket
  std::string process;
};

// Null if there is none.
bool has_address(const std::vector<Link>& links, const Address& address);
const Link* find_link(const std::vector<Link>& links, uint32_t ifindex);
const Link* find_link(const std::vector<Link>& links, std::string_view name);
// The routes of a table that cover the address, the best first.
std::vector<const Route*> covering_routes(const std::vector<Route>& routes, uint32_t table,
                                          const Address& address);

std::string table_name(uint32_t table);
std::string route_protocol_name(uint8_t protocol);
std::string_view name_of(Route::Type type);
// These two as `ip` prints them.
std::string describe(const Route& route, const std::vector<Link>& links);
std::string describe(const PolicyRule& rule);

}  // namespace dnstrace
