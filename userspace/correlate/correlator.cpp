#include "correlate/correlator.h"

#include <fmt/core.h>

#include "base/text.h"

namespace dnstrace {

Correlator::Correlator(const VerdictSettings& settings, LeadsOutside leads_outside, Output output)
    : context_{std::move(leads_outside),
               settings.timeout,
               settings.slow,
               [this, settled = std::move(output.settled)](Journey& journey) {
                 const Visibility visibility = gaps_.around(journey);
                 // With its own event lost, it would get the target of its socket's last query.
                 if (!visibility.lost_events) journey.socket_target = socket_targets_.target_of(journey);
                 settled(journey, visibility);
               },
               std::move(output.overdue),
               [this](Time from, Time until) { return gaps_.was_on_standby(from, until); },
               forwarding_} {}

void Correlator::on_packet(const PacketEvent& event, bool opens_probe) {
  // On standby, no hook would show the copy that got further.
  if (const Hop& hop = event.hop;
      hop.step == Step::drop && gaps_.was_on_standby(hop.time, hop.time) && may_go_on_after(hop))
    return;
  event.protocol == Protocol::udp ? udp_.on_packet(event) : tcp_.on_packet(event, opens_probe);
}

void Correlator::on_icmp(const IcmpEvent& event) {
  event.protocol == Protocol::udp ? udp_.on_icmp(event) : tcp_.on_icmp(event);
}

void Correlator::on_filter(const FilterEvent& event) {
  udp_.on_filter(event);
  tcp_.on_filter(event);
}

bool Correlator::absorb_failed_call(const SocketEvent& event) {
  return (event.protocol == Protocol::udp && udp_.absorb_failed_call(event)) || event.leg == Leg::reply;
}

void Correlator::on_failed_call(const SocketEvent& event, Kind kind) {
  Journey journey{.id = next_id(),
                  .kind = kind,
                  .protocol = event.protocol,
                  .start = event.time,
                  .end = event.time,
                  .asked = event.tuple,
                  .client_netns = event.netns,
                  .process = event.process,
                  .failed_call = event};
  context_.settle(journey);
}

void Correlator::on_tick(Time now) {
  context_.rule_paths.forget_old(now);
  udp_.on_tick(now);
  tcp_.on_tick(now);
  if (const uint64_t evicted = tcp_.evicted(); std::exchange(evicted_, evicted) != evicted)
    last_eviction_ = now;
}

void Correlator::finish(Time now) {
  gaps_.note_end_of_trace();
  udp_.finish(now);
  tcp_.finish(now);
}

void Correlator::show(const OpenJourneys& open) const {
  udp_.show(open);
  tcp_.show(open);
}

Time Correlator::last_gap(Time now) const {
  return std::max({gaps_.latest(now), last_eviction_, udp_.unreadable().latest()});
}

std::vector<std::string> Correlator::blind_spots() const {
  std::vector<std::string> spots;
  if (const uint64_t count = udp_.unreadable().count()) {
    spots.push_back(
        fmt::format("{}: no hook could read the payload", counted(count, "DNS packet", "DNS packets")));
  }
  if (const uint64_t count = udp_.not_dns()) {
    spots.push_back(fmt::format("{} on a DNS port: not DNS, or too damaged to read",
                                counted(count, "datagram", "datagrams")));
  }
  if (const uint64_t count = udp_.evicted() + tcp_.evicted()) {
    spots.push_back(
        fmt::format("the end of {}: too many were open at once", counted(count, "exchange", "exchanges")));
  }
  return spots;
}

}  // namespace dnstrace
