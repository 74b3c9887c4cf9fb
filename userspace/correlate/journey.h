// All that was seen of one exchange, before anything is concluded from it.
#pragma once

#include <functional>

#include "correlate/rule_paths.h"
#include "model/exchange.h"

namespace dnstrace {

// An ICMP error or a TCP reset that came in from outside.
struct Rejection {
  Hop arrival;
  Address sender;
  std::optional<Icmp> icmp;  // none for a reset
};

class Forwarding;
struct Service;

// A query that a DNS server passed on to its own port.
struct SelfQuery {
  uint16_t depth = 0;  // how many times in a row; zero if it is no such query
  bool began_elsewhere = false;
  bool is_prompt = true;  // it came at once after the query before it
};

struct Journey {
  RecordId id = 0;
  std::optional<RecordId> retry_of;
  Kind kind = Kind::dns;
  Protocol protocol = Protocol::udp;
  Time start{};
  Time end{};  // when the wait for an answer stopped
  // DNS over TCP: an event that was lost since then may have put the streams out of step.
  Time in_step_at = Time::max();
  Tuple asked;
  // The address that the client gave, if a program put another in its socket. It is set as the journey
  // settles.
  std::optional<Endpoint> socket_target;
  NetnsId client_netns = 0;  // zero for a client on another node
  Process process;
  DnsDetails dns;
  ProbeDetails probe;
  // Only `dnstrace check` knows these three.
  bool name_must_exist = false;
  bool lacks_address = false;
  bool garbled = false;  // what came back was no valid answer
  uint64_t question_hash = 0;
  SelfQuery self_query;
  SharedRulePath nat;                      // the first rule that changed the request's destination
  std::shared_ptr<const Service> service;  // as it was soon after the request, if that was looked at

  // For TCP, the segments that tell the story: the first that did not arrive, or else the last.
  std::optional<Fate> request;
  std::optional<Fate> reply;
  std::optional<Time> answered_at;
  std::optional<Rejection> rejection;
  std::optional<SocketEvent> failed_call;  // the client's, or the server's when it replied

  bool connecting = false;     // TCP: the handshake never finished
  bool acknowledged = false;   // TCP: the server's kernel confirmed the request
  bool reset = false;          // TCP: the server's side sent a reset
  bool server_closed = false;  // TCP: by reset or in good order
  bool client_closed = false;  // TCP
  bool cut_short = false;      // more was to come
  bool unreadable = false;
  std::optional<Time> client_reset_at;
  std::optional<Time> released_at;  // when the server closed, after the client had

  const Endpoint& target() const { return socket_target ? *socket_target : asked.dst; }
};

// A visit to the unsettled exchanges that began after `from`, up to `until`.
struct OpenJourneys {
  Time from{};
  Time until{};
  std::function<void(Journey)> visit;

  bool include(Time start) const { return from < start && start <= until; }
};

// What the trackers share.
struct TrackerContext {
  LeadsOutside leads_outside;
  Duration timeout;
  Duration slow;
  std::function<void(Journey&)> settle;  // takes what it needs of it
  // For a query that has had no quick answer, while the node is still as it was.
  std::function<void(Journey&, const Fate& so_far, Time now)> take_early_look;
  std::function<bool(Time from, Time until)> was_on_standby;
  Forwarding& forwarding;
  RulePaths rule_paths;
  RecordId last_id = 0;
};

// A flow, always in the request's direction.
struct FlowKey {
  Tuple tuple;
  NetnsId scope = 0;  // every namespace has its own loopback addresses
  uint32_t dns_id = 0;

  static FlowKey of(const Tuple& tuple, Leg leg, NetnsId netns, uint32_t dns_id = 0) {
    const bool local = tuple.src.address.is_loopback() || tuple.dst.address.is_loopback();
    return {leg == Leg::request ? tuple : tuple.reversed(), local ? netns : 0, dns_id};
  }
  static FlowKey of(const Hop& hop, uint32_t dns_id = 0) { return of(hop.tuple, hop.leg, hop.netns, dns_id); }
  bool operator==(const FlowKey&) const = default;

  struct Hash {
    size_t operator()(const FlowKey& key) const {
      const uint64_t small =
          uint64_t{key.tuple.src.port} << 32 | uint64_t{key.tuple.dst.port} << 16 | key.dns_id;
      return (key.tuple.src.address.hash() * 31 + key.tuple.dst.address.hash()) * 31 + small + key.scope;
    }
  };
};

// On standby, a request from another node is first seen where it ends. A sandbox's or a queue's answer to it
// would not be seen, and what a socket throws away has been seen before.
inline bool begins_on_standby(const PacketEvent& event) {
  const Hop& hop = event.hop;
  if (!event.first_sight || hop.handover != Handover::none) return false;
  return hop.step == Step::deliver ||
         (hop.step == Step::drop && hop.has(Note::came_in) && hop.netns != 0 &&
          hop.drop_kind != DropKind::queue_reader && hop.drop_kind != DropKind::udp_read);
}

// Of a connection or query with such a hop, standby will see the answer or has seen the failure.
inline bool stays_in_sight_on_standby(const Hop& hop) {
  const bool is_at_socket = hop.step == Step::send || hop.step == Step::deliver;
  return hop.step == Step::drop ||
         (is_at_socket && hop.tunnel == Tunnel::none && hop.handover == Handover::none);
}

// A packet that is first seen arriving, on a device or at a socket, was sent by another machine.
inline NetnsId sender_netns(const Hop& first) {
  return first.step == Step::receive || first.step == Step::deliver || first.has(Note::came_in) ? 0
                                                                                                : first.netns;
}

}  // namespace dnstrace
