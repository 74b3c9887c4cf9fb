#include "analysis/correlator.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/probe_policy.h"
#include "base/lists.h"

namespace dnstrace {
namespace {

constexpr size_t kMostUnprovenResolvers = 4;

}  // namespace

Correlator::Correlator(AnalysisSettings settings, NodeState& node, Output output)
    : settings_(std::move(settings)),
      output_(std::move(output)),
      knowledge_{settings_, node},
      context_{node, settings_.timeout, settings_.slow, [this](Journey& journey) { settle(journey); },
               [this](Journey& journey, const Flight& request) {
                 const Fate so_far = request.fate(knowledge_.node);
                 // Only an old entry needs comparing with the rules of its time, and slow answers are common.
                 const auto passage = first_node_passage(so_far, knowledge_.node);
                 if (!passage || passage->has(Note::new_entry)) return;
                 journey.service = service_for(journey, &so_far, knowledge_, journey.start);
               }},
      related_(knowledge_, udp_.forwarding(), [this](Exchange&& exchange) { report(std::move(exchange)); }) {}

// By the time of the verdict, a process on the host's network may be gone with its whole pod.
void Correlator::note_sender(const Process& process, Time time) {
  if (process.ipc_namespace != 0) context_.node.pod_of(process, time);
}

void Correlator::on_packet(const PacketEvent& event) {
  if (!event.payload.empty() || event.hop.step == Step::send || !udp_.extend(event)) on_any_packet(event);
}

[[gnu::noinline]] void Correlator::on_any_packet(const PacketEvent& event) {
  const Hop& hop = event.hop;
  const bool is_refused =
      hop.step == Step::reject || (hop.step == Step::drop && hop.has(Note::came_in) &&
                                   !hop.has(Note::other_host) && !contains(hop.function, "xdp"));
  if (!is_refused ||
      !context_.node.has_user_space_stack(hop.netns, hop.ifindex, hop.tuple.dst.address.is_ipv6(), hop.time))
    return track(event);
  // The kernel refuses every packet there, after the sandbox has read it.
  if (hop.step == Step::reject) return;
  PacketEvent delivery = event;
  delivery.hop = {.time = hop.time,
                  .step = Step::deliver,
                  .leg = hop.leg,
                  .netns = hop.netns,
                  .tuple = hop.tuple,
                  .function = "packet_rcv",
                  .length = event.payload_size,
                  .ip_id = hop.ip_id,
                  .handover = Handover::user_space_stack,
                  .packet = hop.packet};
  track(delivery);
}

void Correlator::track(const PacketEvent& event) {
  note_sender(event.process, event.hop.time);
  if (settings_.keeps_bytes && !event.payload.empty()) details_.add_payload(event);
  if (event.protocol == Protocol::udp) {
    udp_.on_packet(event);
  } else {
    tcp_.on_packet(event, event.tcp.syn() && is_probe_target(settings_, event.hop.tuple.dst));
  }
}

void Correlator::on_icmp(const IcmpEvent& event) {
  event.protocol == Protocol::udp ? udp_.on_icmp(event) : tcp_.on_icmp(event);
}

void Correlator::on_rule_path(RulePathId id, const RulePath& path) {
  context_.rule_paths.add(id, path, context_.node);
}

void Correlator::on_change(const NodeChange& change) {
  NodeChange numbered = change;
  numbered.id = ++context_.last_id;
  timeline_.add(numbered);
  knowledge_.history.add(numbered);
  output_.change(numbered);
}

void Correlator::on_filter(const FilterEvent& event) {
  udp_.on_filter(event);
  tcp_.on_filter(event);
}

void Correlator::on_socket(const SocketEvent& event) {
  note_sender(event.process, event.time);
  if (event.action == SocketEvent::Action::close) {
    tcp_.on_close(event);
  } else if (event.action != SocketEvent::Action::connect) {
    on_failed_call(event);
  } else if (is_probe(event, settings_, context_.node)) {
    tcp_.on_connect(event, TcpConnection::Use::probe);
  } else if (event.to_dns_port) {
    tcp_.on_connect(event, TcpConnection::Use::dns);
  } else if (event.process.name.view() == "kubelet") {
    tcp_.on_connect(event, TcpConnection::Use::possible_probe);
  }
}

bool Correlator::is_known_resolver(const SocketEvent& event) {
  const Address& address = event.tuple.dst.address;
  if (holds(settings_.dns_services, address) || knowledge_.history.was_asked(address)) return true;
  const ResolverRole role = context_.node.resolver_role(event.netns, event.process.pid, address);
  return role.of_client || role.of_node || role.of_kubelet;
}

void Correlator::on_failed_call(const SocketEvent& event) {
  const bool is_udp = event.protocol == Protocol::udp;
  if ((is_udp && udp_.absorb_failed_call(event)) || event.leg == Leg::reply) return;
  const bool probe = !is_udp && is_probe(event, settings_, context_.node);
  if (!probe && !event.to_dns_port) return;
  // Go and glibc connect UDP sockets only to sort addresses, and Go does it on port 53.
  if (is_udp && event.action == SocketEvent::Action::connect_failed && !is_known_resolver(event)) {
    if (unproven_resolvers_.size() < kMostUnprovenResolvers)
      unproven_resolvers_.insert(event.tuple.dst.address);
    return;
  }
  Journey journey{.id = ++context_.last_id,
                  .kind = probe ? Kind::probe : Kind::dns,
                  .protocol = event.protocol,
                  .start = event.time,
                  .end = event.time,
                  .asked = event.tuple,
                  .client_netns = event.netns,
                  .process = event.process,
                  .failed_call = event};
  settle(journey);
}

void Correlator::settle(Journey& journey) {
  const Visibility visibility = gaps_.around(journey);
  if (journey.protocol == Protocol::udp && journey.request) related_.note_datagram(journey);
  related_.add(diagnose(journey, visibility, knowledge_), now_);
}

void Correlator::report(Exchange&& exchange) {
  advisor_.add(exchange);
  timeline_.add(exchange);
  if (settings_.has_details) details_.move_to(exchange);
  output_.exchange(std::move(exchange));
}

void Correlator::release_held(Time now, bool last_call) {
  related_.on_tick(now, last_call);
  for (const Recovery& recovery : timeline_.take_recoveries(now, last_call)) output_.recovery(recovery);
}

void Correlator::on_loss(Time until, uint64_t count) {
  gaps_.note_loss(until);
  lost_events_ += count;
}

void Correlator::on_tick(Time now) {
  now_ = now;
  knowledge_.services.on_tick(now);
  knowledge_.history.forget_old(now);
  udp_.on_tick(now);
  tcp_.on_tick(now);
  release_held(now, false);
  details_.forget_old(now);
  if (const uint64_t evicted = tcp_.evicted(); std::exchange(evicted_, evicted) != evicted)
    last_eviction_ = now;
}

void Correlator::finish(Time now) {
  now_ = now;
  gaps_.note_end_of_trace();
  udp_.finish(now);
  tcp_.finish(now);
  release_held(now, true);
}

bool Correlator::has_pending_before(Time time) const {
  return udp_.has_pending_before(time) || tcp_.has_pending_before(time) || related_.holds_any_before(time);
}

std::vector<Exchange> Correlator::open_exchanges(Time from, Time until) {
  std::vector<Exchange> open = related_.held_between(from, until);
  const OpenJourneys sketch_each{
      from, until, [&](Journey journey) { open.push_back(sketch(std::move(journey), context_.node)); }};
  udp_.show(sketch_each);
  tcp_.show(sketch_each);
  for (Exchange& exchange : open) details_.add_to(exchange);
  return open;
}

Time Correlator::last_gap() const {
  return std::max({gaps_.latest(now_), last_eviction_, udp_.unreadable().latest()});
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
  if (const uint64_t count = details_.evicted()) {
    spots.push_back(fmt::format("the bytes, stacks or extra hops of up to {}: too many were waiting",
                                counted(count, "packet", "packets")));
  }
  if (const uint64_t count = udp_.evicted() + tcp_.evicted()) {
    spots.push_back(
        fmt::format("the end of {}: too many were open at once", counted(count, "exchange", "exchanges")));
  }
  return spots;
}

std::vector<std::string> Correlator::advice() {
  std::vector<std::string> advice = advisor_.advice(knowledge_, now_);
  std::vector<std::string> addresses;
  for (const Address& address : unproven_resolvers_) addresses.push_back(address.to_string());
  if (addresses.empty()) return advice;
  advice.push_back(fmt::format(
      "connect() to the DNS port of {} failed. That was not counted, since programs also do it to "
      "sort addresses; if it is the cluster's DNS address, name it with --dns-service",
      join(addresses, ", ")));
  return advice;
}

}  // namespace dnstrace
