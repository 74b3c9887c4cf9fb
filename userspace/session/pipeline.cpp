#include "session/pipeline.h"

#include <fmt/core.h>

#include <cerrno>

#include "annotate/bridge_port.h"
#include "annotate/probe_policy.h"
#include "annotate/rule_lookup.h"
#include "annotate/user_space_stack.h"
#include "base/lists.h"

namespace dnstrace {
namespace {

constexpr size_t kMostUnprovenResolvers = 4;

}  // namespace

Pipeline::Pipeline(VerdictSettings settings, NodeState& node, Output output)
    : settings_(std::move(settings)),
      node_(node),
      output_(std::move(output)),
      correlator_(settings_,
                  [&node](const Hop& hop) { return node.leads_outside(hop.netns, hop.ifindex, hop.time); },
                  {[this](Journey& journey, const Visibility& visibility) { settle(journey, visibility); },
                   [this](Journey& journey, const Fate& so_far, Time now) {
                     knowledge_.services.note_time(now);
                     remember_service(journey, so_far, knowledge_);
                   }}),
      related_(
          knowledge_,
          [this](uint64_t question, NetnsId netns) {
            return correlator_.forwarding().is_asking(question, netns);
          },
          [this](Exchange&& exchange) {
            if (exchange.failed()) {
              output_.failure_seen(exchange);
              note_answers_since(exchange);
            }
            first_tries_.add(std::move(exchange));
          }) {}

// By the time of the verdict, a process on the host's network may be gone with its whole pod.
void Pipeline::note_sender(const Process& process, Time time) {
  if (process.ipc_namespace != 0) node_.pod_of(process, time);
}

void Pipeline::on_packet(const PacketEvent& event) {
  is_refusal(event.hop.step) ? on_refusal(event) : track(event);
}

[[gnu::noinline]] void Pipeline::on_refusal(const PacketEvent& event) {
  if (was_on_standby(event.hop.time, event.hop.time) && is_drop_before_bridging(event.hop, node_)) {
    PacketEvent drop = event;
    drop.hop.notes &= ~static_cast<uint8_t>(Note::other_host);
    return track(drop);
  }
  if (!is_refusal_beside_sandbox(event.hop, node_)) return track(event);
  if (event.hop.step == Step::drop) track(as_sandbox_delivery(event));
}

void Pipeline::track(const PacketEvent& event) {
  note_sender(event.process, event.hop.time);
  if (settings_.keeps_bytes && !event.payload.empty()) details_.add_payload(event);
  correlator_.on_packet(event, event.tcp.syn() && is_probe_target(settings_, event.hop.tuple.dst));
}

void Pipeline::on_paired_query(const PairedQuery& query) {
  if (!query.request.empty()) note_sender(query.process, query.request.front().time);
  correlator_.on_paired_query(query);
}

void Pipeline::on_tally(const AnswerTally& tally) {
  if (tally.client_netns != 0) knowledge_.history.note_standby_answer(tally.server.address, tally.since);
  CountedAnswers answers{.totals = {.backend = tally.server,
                                    .pod = node_.pod_in(tally.server_netns, tally.time),
                                    .latencies = tally.latencies,
                                    .rcode = tally.rcode,
                                    .from_other_nodes = tally.client_netns == 0},
                         .time = tally.time,
                         .client_pod = node_.pod_in(tally.client_netns, tally.time),
                         .total_latency = tally.total_latency};
  for (const LatencyBucket& bucket : tally.latencies) answers.totals.count += bucket.count;
  output_.answers(answers);
}

void Pipeline::on_icmp(const IcmpEvent& event) {
  correlator_.on_icmp(event);
}

void Pipeline::on_encrypted_drop(const EncryptedDrop& event) {
  EncryptedDrops* group = knowledge_.encrypted_drops.add(event);
  if (group == nullptr || !output_.encrypted_drops) return;
  const Hop& hop = event.hop;
  Journey journey{
      .start = hop.time, .end = hop.time, .asked = hop.tuple, .request = Fate{Fate::End::dropped, {hop}}};
  group->verdict = diagnose(journey, {}, knowledge_);
}

void Pipeline::on_rule_path(RulePathId id, const RulePath& path) {
  correlator_.on_rule_path(id, with_rule(path, node_));
}

void Pipeline::on_filter(const FilterEvent& event) {
  correlator_.on_filter(event);
}

void Pipeline::on_change(const NodeChange& change) {
  NodeChange numbered = change;
  numbered.id = correlator_.next_id();
  timeline_.add(numbered);
  knowledge_.history.add(numbered);
  output_.change(numbered);
}

void Pipeline::on_socket(const SocketEvent& event) {
  note_sender(event.process, event.time);
  const bool connects = event.action == SocketEvent::Action::connect;
  if (connects || event.action == SocketEvent::Action::aim) {
    correlator_.on_socket_target(event);
    if (!connects || event.protocol == Protocol::udp) return;
  }
  if (event.action == SocketEvent::Action::close) {
    correlator_.on_close(event);
  } else if (!connects) {
    on_failed_call(event);
  } else if (is_probe(event, settings_, node_)) {
    correlator_.on_connect(event, TcpConnection::Use::probe);
  } else if (event.to_dns_port) {
    correlator_.on_connect(event, TcpConnection::Use::dns);
  } else if (event.process.name.view() == "kubelet") {
    correlator_.on_connect(event, TcpConnection::Use::possible_probe);
  } else if (dns_servers_.opens_dependency(event)) {
    related_.dependencies().note_opening(event.netns, event.tuple.src.port, event.time);
    correlator_.on_connect(event, TcpConnection::Use::dependency);
  }
}

bool Pipeline::is_known_resolver(const SocketEvent& event) {
  const Address& address = event.tuple.dst.address;
  if (holds(settings_.dns_services, address) || knowledge_.history.was_asked(address)) return true;
  const ResolverRole role = node_.resolver_role(event.netns, event.process.pid, address);
  return role.of_client || role.of_node || role.of_kubelet;
}

void Pipeline::on_failed_call(SocketEvent event) {
  const bool is_send = event.action == SocketEvent::Action::send_failed;
  if (is_send && event.error == EPERM) {
    // A rule that drops the packet gives this error too, and its exchange then takes the call.
    // On standby, the hook that shows a program at work is detached, and no drop rules out the rule.
    if (!correlator_.was_aimed(event) && !correlator_.gaps().was_on_standby(event.time, event.time)) return;
    event.action = SocketEvent::Action::send_refused;
  }
  if (correlator_.absorb_failed_call(event)) return;
  const bool is_udp = event.protocol == Protocol::udp;
  const bool probe = !is_udp && is_probe(event, settings_, node_);
  if (!probe && !event.to_dns_port) {
    if (dns_servers_.opens_dependency(event)) correlator_.on_failed_call(event, Kind::connection);
    return;
  }
  // Go and glibc connect UDP sockets only to sort addresses, and Go does it on port 53.
  if (is_udp && !is_send && !is_known_resolver(event)) {
    if (unproven_resolvers_.size() < kMostUnprovenResolvers)
      unproven_resolvers_.insert(event.tuple.dst.address);
    return;
  }
  correlator_.on_failed_call(event, probe ? Kind::probe : Kind::dns);
}

void Pipeline::settle(Journey& journey, const Visibility& visibility) {
  if (journey.protocol == Protocol::udp && journey.request) {
    related_.note_flow({journey.id, journey.start, journey.asked, journey.request->last().tuple,
                        journey.dns.question ? journey.dns.question->type : uint16_t{0}});
  }
  knowledge_.services.note_time(journey.end);
  Exchange exchange = diagnose(journey, visibility, knowledge_);
  settings_.cluster_names->name(exchange);
  if (const NetnsId server = exchange.backend.netns;
      exchange.dns.rcode && server != 0 && server != exchange.client.netns)
    dns_servers_.add(server, exchange.start);
  // An answer settles a TCP exchange between two ticks, or before the first.
  const Time settled_at = std::max(now_, exchange.end);
  related_.add(std::move(exchange), settled_at);
}

// A failures-only recording has passed over those answers, since nothing had failed yet.
void Pipeline::note_answers_since(Exchange& failure) const {
  for (const Time time : output_.answers_since(failure)) add_once(failure.answered_since, time);
}

void Pipeline::report(Exchange&& exchange) {
  // More may have come while it was held for a retry.
  if (exchange.on_standby && exchange.failed()) note_answers_since(exchange);
  advisor_.add(exchange);
  name_advisor_.add(exchange);
  timeline_.add(exchange);
  if (settings_.has_details) details_.move_to(exchange);
  output_.exchange(std::move(exchange));
}

void Pipeline::release_held(Time now, bool last_call) {
  related_.on_tick(now, last_call);
  first_tries_.on_tick(now, last_call);
  knowledge_.encrypted_drops.close_groups(last_call ? Time::max() : now - 1s, [this](EncryptedDrops&& drops) {
    if (output_.encrypted_drops) output_.encrypted_drops(std::move(drops));
  });
  // A failure that is still held may belong to a run that would end now.
  for (const Recovery& recovery :
       timeline_.take_recoveries(std::min(now, first_tries_.holds_since()), last_call))
    output_.recovery(recovery);
}

void Pipeline::on_loss(Time until, uint64_t count) {
  correlator_.gaps().note_loss(until);
  lost_events_ += count;
}

void Pipeline::on_tick(Time now) {
  now_ = now;
  knowledge_.services.on_tick(now);
  knowledge_.history.forget_old(now);
  correlator_.on_tick(now);
  release_held(now, false);
  details_.forget_old(now);
}

void Pipeline::finish(Time now) {
  now_ = now;
  correlator_.finish(now);
  release_held(now, true);
}

bool Pipeline::has_pending_before(Time time) const {
  return correlator_.has_pending_before(time) || related_.holds_any_before(time) ||
         first_tries_.holds_any_before(time);
}

std::vector<Exchange> Pipeline::open_exchanges(Time from, Time until) {
  std::vector<Exchange> open = related_.held_between(from, until);
  correlator_.show(
      {from, until, [&](Journey journey) { open.push_back(sketch(std::move(journey), node_)); }});
  std::erase_if(open, [](const Exchange& each) { return each.kind == Kind::connection; });
  for (Exchange& exchange : open) details_.add_to(exchange);
  return open;
}

std::vector<std::string> Pipeline::blind_spots() const {
  std::vector<std::string> spots = correlator_.blind_spots();
  if (const uint64_t count = details_.evicted()) {
    spots.push_back(fmt::format("the bytes, stacks or extra hops of up to {}: too many were waiting",
                                counted(count, "packet", "packets")));
  }
  return spots;
}

std::vector<std::string> Pipeline::advice() {
  std::vector<std::string> advice = name_advisor_.advice(now_);
  for (const std::string& words : advisor_.advice(knowledge_, now_))
    advice.push_back(settings_.cluster_names->with_names(words));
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
