// Takes events through every stage to finished exchanges: annotate, correlate, diagnose and relate. It reads
// no clock and makes no system call of its own, so tests can drive it without a kernel.
#pragma once

#include <set>

#include "annotate/dns_servers.h"
#include "correlate/correlator.h"
#include "correlate/details.h"
#include "diagnose/diagnosis.h"
#include "model/summary.h"
#include "relate/advice.h"
#include "relate/first_tries.h"
#include "relate/name_advice.h"
#include "relate/related.h"
#include "relate/timeline.h"

namespace dnstrace {

class Pipeline final : public EventSink {
 public:
  struct Output {
    std::function<void(Exchange&&)> exchange;
    std::function<void(const NodeChange&)> change;
    std::function<void(const Recovery&)> recovery;
    std::function<void(EncryptedDrops&&)> encrypted_drops;  // may be empty
    DnsServers::Announce dns_pod = [](NetnsId, bool) {};
    // At once, since on standby the failure itself is held for a retry.
    std::function<void(const Exchange&)> failure_seen = [](const Exchange&) {};
    FirstTries::Notice failure_held = [](const Exchange&) {};
    std::function<void(const CountedAnswers&)> answers = [](const CountedAnswers&) {};
    // When its client has lately got what it had failed to get.
    std::function<std::vector<Time>(const Exchange&)> answers_since = [](const Exchange&) {
      return std::vector<Time>();
    };
  };

  Pipeline(VerdictSettings settings, NodeState& node, Output output);

  void on_packet(const PacketEvent& event) override;
  void extend_path(PacketId packet, const AddHops& add) override { correlator_.extend_path(packet, add); }
  void on_icmp(const IcmpEvent& event) override;
  void on_socket(const SocketEvent& event) override;
  void on_encrypted_drop(const EncryptedDrop& event) override;
  void on_rule_path(RulePathId id, const RulePath& path) override;
  void on_filter(const FilterEvent& event) override;
  void on_detail(const DetailEvent& event) override { details_.add(event); }
  void on_change(const NodeChange& change) override;
  void on_loss(Time until, uint64_t count) override;
  void on_skipped_hook(HookRole role, Time from, Time until) override {
    correlator_.gaps().note_skip(role, from, until);
  }
  void on_coverage(Coverage coverage) override { correlator_.gaps().set_coverage(coverage); }
  void on_paired_query(const PairedQuery& query) override;
  void on_tally(const AnswerTally& tally) override;
  void on_path_hooked(bool hooked, Time since) override {
    correlator_.gaps().note_path_hooked(hooked, since);
  }
  void on_tick(Time now) override;
  // For a pod that is known to serve DNS before any query shows it.
  void add_dns_pod(NetnsId netns, Time now) { dns_servers_.add(netns, now); }
  // The trace is over: what is still open becomes `unknown`.
  void finish(Time now);

  bool has_pending_before(Time time) const;
  bool was_on_standby(Time from, Time until) { return correlator_.gaps().was_on_standby(from, until); }
  bool has_overdue(Time time) { return correlator_.has_overdue(time); }
  // What is known so far of the exchanges that began after `from`, up to `until`, and are not yet reported.
  std::vector<Exchange> open_exchanges(Time from, Time until);
  // The latest time at which a packet may have come and left no exchange.
  Time last_gap() const { return correlator_.last_gap(now_); }
  // Every event before this has come.
  Time now() const { return now_; }
  // The same, but no later than a failure that waits for a retry would have been reported.
  Time reported_until() const { return std::min(now_, first_tries_.holds_since()); }
  uint64_t lost_events() const { return lost_events_; }
  std::vector<std::string> blind_spots() const;
  std::vector<std::string> advice();

 private:
  void on_refusal(const PacketEvent& event);
  void track(const PacketEvent& event);
  void note_sender(const Process& process, Time time);
  void on_failed_call(SocketEvent event);
  bool is_known_resolver(const SocketEvent& event);
  void settle(Journey& journey, const Visibility& visibility);
  void note_answers_since(Exchange& failure) const;
  void report(Exchange&& exchange);
  void release_held(Time now, bool last_call);

  VerdictSettings settings_;
  NodeState& node_;
  Output output_;
  Knowledge knowledge_{settings_, node_};
  Correlator correlator_;
  RelatedExchanges related_;
  Timeline timeline_{settings_.timeout};
  FirstTries first_tries_{settings_.timeout, timeline_,
                          [this](Exchange&& exchange) { report(std::move(exchange)); }, output_.failure_held};
  Advisor advisor_;
  NameAdvisor name_advisor_{knowledge_};
  DnsServers dns_servers_{node_, output_.dns_pod};
  // A verdict may wait one timeout for its answer, and another for the failures behind it.
  PacketDetails details_{settings_.timeout * 2 + 1s};
  std::set<Address> unproven_resolvers_;
  Time now_{};
  uint64_t lost_events_ = 0;
};

}  // namespace dnstrace
