// Joins events into journeys. It knows nothing of the node, reads no clock and makes no system call.
#pragma once

#include "correlate/forwarding.h"
#include "correlate/socket_targets.h"
#include "correlate/tcp_tracker.h"
#include "correlate/udp_tracker.h"
#include "correlate/visibility.h"
#include "model/settings.h"

namespace dnstrace {

class Correlator {
 public:
  struct Output {
    // A journey is over. The receiver takes what it needs of it.
    std::function<void(Journey&, const Visibility&)> settled;
    // A query has had no quick answer. This comes while the node is still as it was.
    std::function<void(Journey&, const Fate& so_far, Time now)> overdue;
  };

  Correlator(const VerdictSettings& settings, LeadsOutside leads_outside, Output output);

  void extend_path(PacketId packet, const EventSink::AddHops& add) { udp_.extend_path(packet, add); }
  // `opens_probe` says that it is a SYN for an address named with --probe.
  void on_packet(const PacketEvent& event, bool opens_probe);
  void on_paired_query(const PairedQuery& query) { udp_.on_paired_query(query); }
  void on_icmp(const IcmpEvent& event);
  void on_rule_path(RulePathId id, RulePath path) { context_.rule_paths.add(id, std::move(path)); }
  void on_filter(const FilterEvent& event);
  void on_connect(const SocketEvent& event, TcpConnection::Use use) { tcp_.on_connect(event, use); }
  void on_socket_target(const SocketEvent& event) { socket_targets_.add(event); }
  bool was_aimed(const SocketEvent& event) const { return socket_targets_.was_aimed(event); }
  void on_close(const SocketEvent& event) { tcp_.on_close(event); }
  // Whether the failed call belongs to an exchange that has packets, and so is no exchange of its own.
  bool absorb_failed_call(const SocketEvent& event);
  void on_failed_call(const SocketEvent& event, Kind kind);
  void on_tick(Time now);
  // The trace is over, so every open journey is settled as it stands.
  void finish(Time now);

  Gaps& gaps() { return gaps_; }
  RecordId next_id() { return ++context_.last_id; }
  const Forwarding& forwarding() const { return forwarding_; }
  bool has_pending_before(Time time) const {
    return udp_.has_pending_before(time) || tcp_.has_pending_before(time);
  }
  // Whether any that began before then has had no sign of an answer.
  bool has_overdue(Time time) { return udp_.has_overdue(time) || tcp_.has_overdue(time); }
  void show(const OpenJourneys& open) const;
  // The latest time at which a packet may have come and left no journey.
  Time last_gap(Time now) const;
  std::vector<std::string> blind_spots() const;

 private:
  Gaps gaps_;
  SocketTargets socket_targets_;
  Forwarding forwarding_;
  TrackerContext context_;
  UdpTracker udp_{context_};
  TcpTracker tcp_{context_};
  Time last_eviction_ = Time::min();
  uint64_t evicted_ = 0;
};

}  // namespace dnstrace
