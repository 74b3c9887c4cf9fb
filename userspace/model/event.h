// What the kernel was seen to do. Events are the only input of correlation.
#pragma once

#include <array>
#include <span>
#include <string>

#include "base/text.h"
#include "base/time.h"
#include "model/address.h"

namespace dnstrace {

using NetnsId = uint32_t;  // the namespace's inode number; zero if unknown
using PacketId = uint64_t;
using Bytes = std::span<const uint8_t>;

enum class Kind : uint8_t { dns, probe };
enum class Leg : uint8_t { request, reply };

enum class Step : uint8_t {
  send,
  receive,
  tc_ingress,
  forward,
  neighbour,  // held until the next hop answers ARP or neighbour discovery
  tc_egress,
  transmit,
  deliver,
  reject,  // the kernel answers it with an ICMP error
  drop,
};

enum class Conntrack : uint8_t { none, established, related, fresh, established_reply, related_reply };
enum class Tunnel : uint8_t { none, ipip, vxlan, geneve };

// A device's or a process's name.
struct ShortName {
  std::array<char, 16> letters{};

  static ShortName of(std::string_view text) {
    ShortName name;
    text.copy(name.letters.data(), name.letters.size());
    return name;
  }
  std::string_view view() const { return bounded_string(letters.data(), letters.size()); }
};

struct Process {
  uint32_t pid = 0;
  ShortName name;
};

struct Icmp {
  uint8_t type = 0;
  uint8_t code = 0;
  bool ipv6 = false;

  bool is_port_unreachable() const { return ipv6 ? type == 1 && code == 4 : type == 3 && code == 3; }
  bool is_too_big() const { return ipv6 ? type == 2 : type == 3 && code == 4; }
};

// One sighting of a packet.
struct Hop {
  Time time{};
  Step step = Step::send;
  Leg leg = Leg::request;
  Conntrack conntrack = Conntrack::none;
  Tunnel tunnel = Tunnel::none;
  NetnsId netns = 0;
  uint32_t ifindex = 0;
  uint32_t mark = 0;
  ShortName device;  // at a send or forward step, the one that routing chose, without its ifindex
  Tuple tuple;
  // The neighbour that it waits for; else the tunnel's far end; else the gateway, at a send or forward step.
  Address via;
  std::string_view function;  // interned
  std::string_view reason;    // interned; the kernel's name for a drop, if it has one
  int16_t route_error = 0;    // at a drop: the errno of the route attached to the packet
  Icmp rejection;             // at a reject step
  bool fragment = false;
};

struct TcpHeader {
  uint32_t seq = 0;
  uint32_t ack = 0;
  uint8_t flags = 0;

  bool fin() const { return (flags & 0x01) != 0; }
  bool syn() const { return (flags & 0x02) != 0; }
  bool rst() const { return (flags & 0x04) != 0; }
  bool has_ack() const { return (flags & 0x10) != 0; }
};

struct PacketEvent {
  PacketId packet = 0;
  bool first_sight = false;
  Kind kind = Kind::dns;
  Protocol protocol = Protocol::udp;
  Hop hop;
  TcpHeader tcp;
  uint32_t payload_size = 0;
  Bytes payload;    // its start, at the first hop that could read it
  Process process;  // at the send step of a datagram
};

// A sighting of an ICMP error about a followed packet.
struct IcmpEvent {
  PacketId packet = 0;
  Hop hop;  // the tuple and leg are those of the packet that it quotes
  bool first_sight = false;
  Protocol protocol = Protocol::udp;
  Icmp icmp;
  Address sender;
  std::optional<uint16_t> dns_id;
};

struct SocketEvent {
  enum class Action : uint8_t { connect, close, connect_failed, send_failed };

  Action action = Action::connect;
  Time time{};
  NetnsId netns = 0;
  Leg leg = Leg::request;
  bool to_dns_port = false;
  Protocol protocol = Protocol::udp;
  Tuple tuple;
  Process process;
  int error = 0;
};

// The part of netfilter that dropped a packet. The kernel reports the rule and its base chain apart.
struct FilterVerdict {
  enum class Engine : uint8_t { nft, legacy };

  Engine engine = Engine::nft;
  bool by_rule = false;
  uint64_t rule_handle = 0;
  uint8_t family = 0;  // NFPROTO_*
  uint8_t hook = 0;    // NF_INET_*, for legacy
  bool policy_drops = false;
  bool guessed_layout = false;  // the names are not to be trusted until the ruleset confirms them
  std::string table;
  std::string chain;
};

inline std::string_view legacy_chain_of(uint8_t hook) {
  constexpr std::array<std::string_view, 5> kChains{"PREROUTING", "INPUT", "FORWARD", "OUTPUT",
                                                    "POSTROUTING"};
  return hook < kChains.size() ? kChains[hook] : "";
}

struct FilterEvent {
  PacketId packet = 0;
  FilterVerdict verdict;
};

// Which kinds of absence prove something.
struct Coverage {
  bool whole_path = true;  // every receive, transmit, delivery and drop is hooked
  bool nft_rules = true;   // every nft expression that gives verdicts is hooked
  Time nft_rules_since{};  // a module is at work a moment before its hooks are
};

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void on_packet(const PacketEvent& event) = 0;
  virtual void on_icmp(const IcmpEvent& event) = 0;
  virtual void on_socket(const SocketEvent& event) = 0;
  virtual void on_filter(const FilterEvent& event) = 0;
  // Events were lost at some time up to `until`.
  virtual void on_loss(Time until, uint64_t count) = 0;
  // Some hook did not run, for a packet that may or may not be followed, at some time up to `until`.
  virtual void on_skipped_hooks(Time until) = 0;
  virtual void on_coverage(Coverage coverage) = 0;
  // Every event before `now` has been passed on.
  virtual void on_tick(Time now) = 0;
};

}  // namespace dnstrace
