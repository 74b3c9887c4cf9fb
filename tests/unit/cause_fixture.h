// For testing a cause without a kernel: one query from a pod, and what becomes of it.
#pragma once

#include "diagnose/untraced.h"
#include "pipeline_fixture.h"

namespace dnstrace {

class Causes : public PipelineFixture {
 protected:
  Causes() { node.with_pod(asked.src.address).with_route("0.0.0.0/0", "192.0.2.1"); }

  // A query for `target` that has come in on the client's veth.
  PacketEvent arrival(const Endpoint& target) {
    PacketEvent query = packet({asked.src, target}, Leg::request, dns_query(++id));
    step(query, Step::send, kClientPod);
    query.hop.device = ShortName::of("cali1");
    step(query, Step::receive, kNode, kClientVeth);
    return query;
  }

  // One for the Service, as it is once NAT has chosen a backend.
  PacketEvent translated_to(const Endpoint& backend) {
    PacketEvent query = arrival(asked.dst);
    query.hop.tuple.dst = backend;
    return query;
  }

  PacketEvent query() { return translated_to(remote); }

  // To the uplink and the default gateway.
  PacketEvent routed(PacketEvent query) {
    query.hop.device = ShortName::of("eth0");
    query.hop.via = ip("192.0.2.1");
    step(query, Step::forward, kNode);
    return query;
  }

  void send_out(const PacketEvent& query) {
    PacketEvent leaving = routed(query);
    step(leaving, Step::transmit, kNode, kUplink);
  }

  // The cause of the latest exchange, once it has settled. Empty if it did not fail.
  std::string cause() {
    wait(10s);
    if (exchanges.empty()) return "no exchange";
    latest = exchanges.back();
    exchanges.clear();
    return std::string(latest.cause());
  }

  std::string cause_of_leaving(const PacketEvent& query) {
    send_out(query);
    return cause();
  }

  // The reason is empty for a kernel that gives none.
  std::string cause_of_drop(PacketEvent query, std::string_view reason,
                            std::string_view function = "somewhere") {
    drop(query, kNode, reason, function);
    return cause();
  }

  std::string cause_of_routing_error(int error) {
    PacketEvent refused = query();
    refused.hop.route_error = static_cast<int16_t>(error);
    return cause_of_drop(refused, "", "ip_error");
  }

  // Without a number, the rule is its chain's policy.
  std::string cause_of_rule(PacketEvent query, const Rule& rule, Conntrack entry = Conntrack::fresh) {
    if (rule.number) node.with_rule(rule);
    query.hop.conntrack = entry;
    pipeline.on_rule_path(id, {.netns = kNode,
                               .table = {.name = "filter"},
                               .chains = {rule.chain},
                               .by_rule = rule.number.has_value(),
                               .rule_handle = static_cast<uint64_t>(rule.number.value_or(0)),
                               .policy_drops = true});
    pipeline.on_filter({query.packet, id});
    return cause_of_drop(query, "NETFILTER_DROP", "nft_do_chain");
  }

  // The same for a check that no hook saw, from what its socket saw.
  std::string cause_of_attempt(Attempt attempt, const Endpoint& target) {
    Journey& journey = attempt.journey;
    journey.start = now;
    journey.end = now += 100ms;
    journey.asked = {asked.src, target};
    journey.client_netns = kClientPod;
    journey.dns.question = DnsQuestion{"web.shop", 1};
    if (attempt.end == Attempt::End::answered) journey.answered_at = journey.end;
    const VerdictSettings settings;
    Knowledge knowledge{settings, node};
    latest = diagnose_untraced(attempt, knowledge);
    return std::string(latest.cause());
  }

  const Endpoint remote = endpoint("10.244.2.9:53");
  uint16_t id = 0;
  Exchange latest;
};

}  // namespace dnstrace
