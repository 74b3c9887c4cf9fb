// What the kernel was seen to do. Events are the only input of correlation.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/text.h"
#include "base/time.h"
#include "model/drop_kind.h"
#include "model/rules.h"
#include "model/tunnel.h"

namespace dnstrace {

using RecordId = uint64_t;  // exchanges and node changes share one series
using PacketId = uint64_t;
using RulePathId = uint32_t;
using Mac = std::array<uint8_t, 6>;
using Bytes = std::span<const uint8_t>;

// A `connection` is one that a DNS server opens to something that it depends on. It is evidence about queries
// and probes, and is never counted with them.
enum class Kind : uint8_t { dns, probe, connection };
enum class Leg : uint8_t { request, reply };

// What the kernel was doing with a packet. The order has no meaning; recording/schema.h numbers them.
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
  hook,  // a function named with --hook; verdicts never rest on it
};

// Whether the packet has been handed to a neighbour or a device, after all of netfilter's IP hooks.
inline bool is_outbound(Step step) {
  return step == Step::neighbour || step == Step::tc_egress || step == Step::transmit;
}

inline bool is_refusal(Step step) {
  return step == Step::reject || step == Step::drop;
}
inline bool ends_path(Step step) {
  return step == Step::deliver || is_refusal(step);
}

// How long after a drop or a delivery another copy, a verdict or a refusal may still turn up.
constexpr Duration kGrace = 100ms;

// A device's or a process's name.
struct ShortName {
  std::array<char, 16> letters{};

  static ShortName of(std::string_view text) {
    ShortName name;
    text.copy(name.letters.data(), name.letters.size());
    return name;
  }
  bool operator==(const ShortName&) const = default;
  std::string_view view() const { return bounded_string(letters.data(), letters.size()); }
};

struct Process {
  uint32_t pid = 0;
  ShortName name;
  uint32_t ipc_namespace = 0;  // known only on the node's own network
  uint32_t parent_pid = 0;     // known only for DNS over TCP
};

struct Icmp {
  uint8_t type = 0;
  uint8_t code = 0;
  bool ipv6 = false;

  bool operator==(const Icmp&) const = default;
  bool is_port_unreachable() const { return ipv6 ? type == 1 && code == 4 : type == 3 && code == 3; }
  bool is_too_big() const { return ipv6 ? type == 2 : type == 3 && code == 4; }
};

// What happened to a packet since the hop before. The values are those of dt_note.
enum class Note : uint8_t {
  new_entry = 1,
  old_entry = 2,  // only at a drop
  clash = 4,
  conntrack_full = 8,
  xdp_aborted = 16,
  accept_queue_full = 32,
  other_host = 64,
  came_in = 128,  // on a device; given at a drop, and when first seen after it was received
};

// Who takes a packet over at a hop past which no hook can follow it.
enum class Handover : uint8_t {
  none,
  ipsec,             // at a transmit step
  user_space_stack,  // at a deliver step: a sandbox such as gVisor, through a packet socket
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
  uint8_t notes = 0;
  Mac mac{};            // with Note::other_host: the frame's destination
  uint32_t length = 0;  // of the packet at a drop or reject step, else of its payload
  uint32_t limit = 0;   // at a reject step the MTU; at delivery the size of the socket's buffer or queue
  uint16_t ip_id = 0;
  uint8_t node = 0;  // which of the exchange's nodes it is on
  Handover handover = Handover::none;
  // What a drop's function and reason mean. Recordings keep only those two.
  DropKind drop_kind = DropKind::other;
  bool has_reason = false;  // the kernel said why; otherwise the kind rests on the function alone
  bool has_twin = false;    // at a drop, and not recorded: a copy of the packet still existed
  // At a drop, and not recorded: the low halves of cb[2] to cb[4], where a tc program may have left its
  // reason; and the network id in a VXLAN or Geneve header.
  std::array<uint16_t, 3> tc_words{};
  uint32_t vni = 0;
  // Inside WireGuard or IPsec, what both nodes know the outer packet by. At another drop, the index that a
  // program last redirected to, plus one, which means something only if the redirect failed.
  uint32_t outer_id_or_target = 0;
  PacketId packet = 0;

  uint32_t outer_id() const { return is_encrypted(tunnel) ? outer_id_or_target : 0; }
  std::optional<uint32_t> redirect_target() const {
    return is_encrypted(tunnel) || outer_id_or_target == 0 ? std::nullopt
                                                           : std::optional(outer_id_or_target - 1);
  }

  bool has(Note note) const { return (notes & static_cast<uint8_t>(note)) != 0; }
};

// What happens to the spare copies when a bridge floods a frame.
inline bool is_spare_copy_drop(const Hop& drop) {
  return drop.has(Note::other_host) || (drop.drop_kind == DropKind::bridge && !drop.has_reason);
}

// Whether it may be a flood's or a mirror's copy that was dropped, and not the one that matters. Only a full
// trace sees what becomes of the other.
inline bool is_drop_of_twin(const Hop& hop) {
  using enum DropKind;
  const DropKind kind = hop.drop_kind;
  const bool is_at_socket = kind == no_socket || kind == socket_full || kind == bad_udp_checksum ||
                            kind == tcp_input || kind == udp_input || kind == udp_queue || kind == udp_read;
  return hop.step == Step::drop && hop.has_twin && !is_at_socket;
}

inline bool may_be_drop_of_copy(const Hop& hop) {
  return hop.step == Step::drop && (is_spare_copy_drop(hop) || is_drop_of_twin(hop));
}

// An outer packet that is copied or cut into fragments cannot be found again. So unless it is seen to be
// dropped or held, the packet counts as having left where it went into the tunnel.
inline bool is_on_its_way_encrypted(const Hop& hop) {
  return is_encrypted(hop.tunnel) && !is_refusal(hop.step) && hop.step != Step::neighbour;
}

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
  Bytes payload;            // its start, at the first hop that could read it
  Process process;          // at the send step of a datagram
  RulePathId nat_path = 0;  // what translated it since the hop before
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
  // `aim` gives the address that a BPF program on the cgroup is about to be shown, and the last two are
  // such a program's doing.
  enum class Action : uint8_t {
    connect,
    close,
    connect_failed,
    send_failed,
    aim,
    connect_refused,
    send_refused
  };

  Action action = Action::connect;
  Time time{};
  NetnsId netns = 0;
  Leg leg = Leg::request;
  bool to_dns_port = false;
  Protocol protocol = Protocol::udp;
  Tuple tuple;
  Process process;
  int error = 0;
  uint32_t socket = 0;  // tells it from the other sockets of the moment
  bool may_be_dns_servers = false;

  bool is_refused_by_program() const {
    return action == Action::connect_refused || action == Action::send_refused;
  }
};

// A packet that came in through WireGuard or IPsec was dropped before it was decrypted, so what it held is
// not known.
struct EncryptedDrop {
  Hop hop;                   // with the outer packet's addresses, and its destination port if it is UDP
  bool more_follow = false;  // those of up to the next second are not reported
};

// Netfilter dropped a packet.
struct FilterEvent {
  PacketId packet = 0;
  RulePathId path = 0;
};

// What is seen only on request, about the hop of that packet at that time. It has one of the three.
struct DetailEvent {
  PacketId packet = 0;
  Time time{};
  const Hop* at_hook = nullptr;
  std::vector<std::string_view> stack;  // interned, the innermost first
  Bytes headers;                        // as they are on the wire, up to the payload
  bool ethernet = false;
  uint32_t payload_size = 0;
};

struct NodeChange {
  RecordId id = 0;
  Time time{};
  Time earliest{};  // changes are polled for, so it happened between this and `time`
  NetnsId netns = 0;
  std::string_view object;  // "link", "address", "route", "ip-rule", "ruleset", "process"
  std::string_view action;  // "added", "removed", "changed", "up", "down", "started", "stopped", "restarted"
  std::string detail;
  bool routine = false;  // pods and Services come and go all day
  // What it touches, where that is known.
  std::string device;
  std::optional<Prefix> prefix;
  std::string node;  // only in a report
};

// Waking and sleeping travel as node changes, of which they have the form. They are no failure's cause.
constexpr std::string_view kStandbyObject = "standby";

// A UDP query that the kernel had been keeping to itself on standby. Either part may be empty.
struct PairedQuery {
  PacketId packet = 0;       // the request's; the reply's is the next
  std::vector<Hop> request;  // as it was sent and delivered, of which at least one was on this node
  std::vector<Hop> reply;
  Process process;
  Bytes question;  // from the DNS header on
  uint8_t rcode = 0;
};

struct LatencyBucket {
  Duration latency{};
  uint64_t count = 0;
};

// Good answers that the kernel has counted on standby, since the last of these.
struct AnswerTally {
  Time since{};
  Time time{};
  NetnsId client_netns = 0;  // each is zero for another node
  NetnsId server_netns = 0;
  Endpoint server;  // for one on another node, the address that was asked
  uint8_t rcode = 0;
  Duration total_latency{};
  std::vector<LatencyBucket> latencies;
};

// What a hook reports, for the hooks from whose silence something is concluded.
enum class HookRole : uint8_t { none, receive, transmit, deliver, drop, nft_verdict, new_entry };
constexpr size_t kHookRoles = static_cast<size_t>(HookRole::new_entry) + 1;

// Which kinds of absence prove something.
struct Coverage {
  bool whole_path = true;            // every receive, transmit, delivery and drop is hooked
  bool nft_rules = true;             // every nft expression that gives verdicts is hooked
  bool new_entries = true;           // conntrack is hooked where it makes an entry
  bool may_skip_deliveries = false;  // and not count it, as a kprobe that interrupts another does
  Time modules_since{};              // a module is at work a moment before its hooks are
};

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void on_packet(const PacketEvent& event) = 0;
  // A shortcut for the hops at which the datagram of the event before only moves on: it does not end, and a
  // request keeps its tuple. If the sink calls `add`, that appends such hops to the datagram's path for as
  // long as the vector has room, and they make no events.
  using AddHops = std::function<void(std::vector<Hop>& path)>;
  virtual void extend_path(PacketId /*packet*/, const AddHops& /*add*/) {}
  virtual void on_icmp(const IcmpEvent& event) = 0;
  virtual void on_socket(const SocketEvent& event) = 0;
  virtual void on_encrypted_drop(const EncryptedDrop& event) = 0;
  // Comes before the events that name the path.
  virtual void on_rule_path(RulePathId id, const RulePath& path) = 0;
  virtual void on_filter(const FilterEvent& event) = 0;
  virtual void on_detail(const DetailEvent& event) = 0;
  virtual void on_change(const NodeChange& change) = 0;
  // Events were lost at some time up to `until`.
  virtual void on_loss(Time until, uint64_t count) = 0;
  // A hook did not run, for a packet that may or may not be followed, at some time between the two.
  virtual void on_skipped_hook(HookRole role, Time from, Time until) = 0;
  virtual void on_coverage(Coverage coverage) = 0;
  // These three come only with --standby. A query may come twice, the second time with more hops.
  virtual void on_paired_query(const PairedQuery& /*query*/) {}
  virtual void on_tally(const AnswerTally& /*tally*/) {}
  // From then on, all the hooks on the packets' path are attached, or not.
  virtual void on_path_hooked(bool /*hooked*/, Time /*since*/) {}
  // Every event before `now` has been passed on.
  virtual void on_tick(Time now) = 0;
};

}  // namespace dnstrace
