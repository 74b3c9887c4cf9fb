// Turns events into diagnosed exchanges. It reads no clock and makes no system call of its own.
#pragma once

#include <map>
#include <set>

#include "analysis/diagnosis.h"
#include "analysis/settings.h"
#include "analysis/tcp_tracker.h"
#include "analysis/udp_tracker.h"

namespace dnstrace {

class Correlator final : public EventSink {
 public:
  using Output = std::function<void(Exchange&&)>;

  Correlator(AnalysisSettings settings, NodeState& node, Output output);

  void on_packet(const PacketEvent& event) override;
  void on_icmp(const IcmpEvent& event) override;
  void on_socket(const SocketEvent& event) override;
  void on_filter(const FilterEvent& event) override;
  void on_loss(Time until, uint64_t count) override;
  void on_skipped_hooks(Time until) override;
  void on_coverage(Coverage coverage) override;
  void on_tick(Time now) override;
  // The trace is over: what is still open becomes `unknown`.
  void finish(Time now);

  bool has_pending_before(Time time) const;
  uint64_t lost_events() const { return lost_events_; }
  std::vector<std::string> blind_spots() const;
  std::vector<std::string> advice() const;

 private:
  void on_failed_call(const SocketEvent& event);
  bool is_known_resolver(const SocketEvent& event);
  void settle(Journey&& journey);

  AnalysisSettings settings_;
  Output output_;
  TrackerContext context_;
  UdpTracker udp_{context_};
  TcpTracker tcp_{context_};

  std::set<Address> resolvers_in_use_;
  std::set<Address> unproven_resolvers_;
  std::map<Address, Time> last_answers_;  // of backends outside
  Coverage coverage_;
  Time last_loss_ = Time::min();
  Time last_skip_ = Time::min();
  uint64_t lost_events_ = 0;
};

}  // namespace dnstrace
