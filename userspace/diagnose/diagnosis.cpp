#include "diagnose/diagnosis.h"

#include "dataplane/data_plane.h"
#include "diagnose/catalogue.h"
#include "diagnose/outcome.h"

namespace dnstrace {
namespace {

Hop place_of_call(const SocketEvent& call) {
  const bool is_send =
      call.action == SocketEvent::Action::send_failed || call.action == SocketEvent::Action::send_refused;
  return {.time = call.time,
          .step = Step::send,
          .leg = call.leg,
          .netns = call.netns,
          .tuple = call.tuple,
          .function = is_send ? "sendmsg" : "connect",
          .reason = errno_name(call.error),
          .route_error = static_cast<int16_t>(call.error)};
}

void name_the_server(const Case& facts, Exchange& exchange) {
  const Journey& journey = facts.journey;
  Party& backend = exchange.backend;
  const bool is_shown = exchange.failed() || facts.settings.all_exchanges;
  const bool on_node = backend.netns == facts.node.node_netns();
  // Reading the sockets anew for each healthy exchange would cost too much.
  const auto server = is_shown || (on_node && facts.settings.filters_by_pod)
                          ? facts.server(exchange.failed() ? 0s : 2s)
                          : std::nullopt;
  if (server) backend.process = server->process;
  if (!on_node) {
    backend.pod = facts.node.pod_in(backend.netns, journey.request->last().time);
  } else if (server) {
    backend.pod = facts.node.pod_of({server->pid}, journey.start);
  }
}

void name_the_ends(const Case& facts, Exchange& exchange) {
  const Journey& journey = facts.journey;
  exchange.client.endpoint = journey.asked.src;
  exchange.client.netns = journey.client_netns;
  exchange.client.process.append(journey.process.name.view());
  exchange.client.pod = journey.client_netns == facts.node.node_netns()
                            ? facts.node.pod_of(journey.process, journey.start)
                            : facts.node.pod_in(journey.client_netns, journey.start);
  exchange.target.endpoint = journey.target();
  exchange.backend.endpoint = facts.backend();
  if (journey.request &&
      (journey.request->find_last(Step::deliver) || facts.found_no_socket(*journey.request))) {
    exchange.backend.netns = journey.request->last().netns;
    name_the_server(facts, exchange);
  } else if (exchange.outcome != Outcome::answered) {
    exchange.backend.pod = facts.node.pod_at(exchange.backend.endpoint.address, journey.start);
  }
  if (exchange.backend.endpoint == exchange.target.endpoint) exchange.target = exchange.backend;
}

void name_the_service(const Case& facts, Exchange& exchange) {
  const Journey& journey = facts.journey;
  Service observed;
  if (journey.nat && !journey.nat->guessed_layout) {
    const std::optional<Rule>& rule = journey.nat->rule;
    exchange.nat_chain = rule ? rule->chain : journey.nat->chains.back();
    describe_service(journey.nat->table, journey.nat->chains, {rule ? rule->comment : ""}, observed);
  }
  exchange.target.service = observed.name;
  if (!observed.name.empty() || journey.kind == Kind::probe) return;
  if (exchange.failed()) {
    exchange.target.service = facts.service().name;
  } else if (facts.translated()) {
    // A name does not change, so an old look will do.
    exchange.target.service =
        service_for(journey, &*journey.request, facts.knowledge, journey.start - 30s)->name;
  }
}

}  // namespace

std::vector<std::string> Knowledge::namespaces_with_service(std::string_view name, Time since) {
  std::vector<std::string> found;
  for (const auto* known : {&settings.cluster_names->services(), &services.names(node.node_netns(), since)}) {
    for (const std::string_view service : *known) {
      if (service.substr(service.find('/') + 1) == name)
        add_once(found, std::string(namespace_of_pod(service)));
    }
  }
  return found;
}

std::optional<Passage> first_node_passage(const Fate& request, NodeState& node) {
  const std::vector<Passage> passages = passages_of(request);
  const Passage& own = passages.front();
  const bool sent_by_pod = own.first().step == Step::send && own.netns() != node.node_netns() &&
                           node.pod_addresses(own.netns(), own.first().time).empty();
  if (!sent_by_pod) return own;
  return passages.size() > 1 ? std::optional(passages[1]) : std::nullopt;
}

std::shared_ptr<const Service> service_for(const Journey& journey, const Fate* request, Knowledge& knowledge,
                                           Time since) {
  const auto passage = request != nullptr ? first_node_passage(*request, knowledge.node) : std::nullopt;
  const NetnsId node = passage ? passage->netns() : knowledge.node.node_netns();
  return knowledge.services.find(node, node == journey.client_netns, journey.protocol, journey.target(),
                                 since);
}

void remember_service(Journey& journey, const Fate& so_far, Knowledge& knowledge) {
  // Only an old entry needs comparing with the rules of its time, and slow answers are common.
  const auto passage = first_node_passage(so_far, knowledge.node);
  if (passage && !passage->has(Note::new_entry))
    journey.service = service_for(journey, &so_far, knowledge, journey.start);
}

void name_the_places(NodeState& node, Exchange& exchange) {
  const auto name = [&](const Hop& hop) {
    if (exchange.place_of(hop) != nullptr) return;
    NamespaceName own = node.name_of(hop.netns);
    // A server's pod may be younger than a probe that retransmits.
    const bool is_client = hop.netns == exchange.client.netns;
    std::string pod = node.pod_in(hop.netns, is_client ? exchange.start : std::max(exchange.start, hop.time));
    if (is_client) exchange.client.label = own.label;
    if (!pod.empty()) own.label = "pod " + pod;
    exchange.places.push_back({0, hop.netns, std::move(pod), std::move(own.label), std::move(own.path)});
  };
  name(exchange.where);
  if (exchange.client.netns != 0) name({.netns = exchange.client.netns});
  for (const Hop& hop : exchange.hops) name(hop);
}

Exchange sketch(Journey journey, NodeState& node) {
  std::optional<Fate>& request = journey.request;
  Exchange exchange{
      .id = journey.id,
      .retry_of = journey.retry_of,
      .kind = journey.kind,
      .protocol = journey.protocol,
      .start = journey.start,
      .end = journey.start,
      .doubt = Doubt::trace_ended,
      .client = {journey.asked.src, journey.client_netns, std::string(journey.process.name.view()), "",
                 node.pod_in(journey.client_netns, journey.start)},
      .target = {journey.asked.dst},
      .backend = {request ? request->last().tuple.dst : journey.asked.dst},
      .dns = journey.dns,
      .where = request ? request->last() : Hop{.netns = journey.client_netns}};
  if (request) exchange.hops = std::move(request->path);
  if (journey.reply) {
    exchange.outcome = Outcome::answered;
    exchange.doubt = Doubt::none;
    exchange.hops.insert(exchange.hops.end(), journey.reply->path.begin(), journey.reply->path.end());
  }
  name_the_places(node, exchange);
  return exchange;
}

Exchange diagnose(Journey& journey, Visibility visibility, Knowledge& knowledge) {
  const VerdictSettings& settings = knowledge.settings;
  Case facts{journey, visibility, knowledge, settings, knowledge.node};
  const Ending ending = ending_of(facts);
  facts.outcome = ending.outcome;

  // An initialiser would clear the room of all that is optional too.
  Exchange exchange;
  exchange.id = journey.id;
  exchange.retry_of = journey.retry_of;
  exchange.kind = journey.kind;
  exchange.protocol = journey.protocol;
  exchange.start = journey.start;
  exchange.end = journey.end;
  exchange.latency = facts.latency();
  exchange.outcome = facts.outcome;
  exchange.doubt = ending.doubt;
  exchange.on_standby = visibility.on_standby;
  if (facts.outcome == Outcome::dropped)
    exchange.finding = knowledge.recent_verdicts.find(journey, visibility);
  if (!exchange.finding && facts.outcome != Outcome::unknown && facts.outcome != Outcome::abandoned) {
    exchange.finding = find_cause(facts);
    if (exchange.finding) knowledge.recent_verdicts.add(journey, visibility, *exchange.finding);
  }
  name_the_ends(facts, exchange);
  if (journey.request && !visibility.on_standby)
    exchange.next_hop = next_hop_of(*journey.request, knowledge.node.node_netns());
  if (exchange.failed() || settings.all_exchanges) name_the_service(facts, exchange);
  visibility.on_standby ? knowledge.history.add_from_standby(journey)
                        : knowledge.history.add(journey, exchange.next_hop);
  // The journey keeps its question's room for the next query. This copy's is freed at once, which is far
  // cheaper.
  auto reply = std::exchange(journey.dns.reply, {});
  exchange.dns = journey.dns;
  exchange.dns.reply = std::move(reply);
  exchange.question_hash = journey.question_hash;
  exchange.probe = std::move(journey.probe);

  if (exchange.outcome == Outcome::answered && !exchange.failed() && !settings.all_hops && journey.reply) {
    exchange.where = journey.reply->last();
    if (settings.all_exchanges) name_the_places(knowledge.node, exchange);
    return exchange;
  }
  const Fate* last = facts.last_fate();
  exchange.where = last != nullptr ? last->last() : Hop{.netns = journey.client_netns};
  const auto append = [&](const std::vector<Hop>& hops) {
    exchange.hops.insert(exchange.hops.end(), hops.begin(), hops.end());
  };
  if (journey.request) {
    exchange.hops = std::move(journey.request->path);
    append(journey.request->outer);
  }
  if (journey.reply) {
    append(journey.reply->path);
    append(journey.reply->outer);
  } else if (journey.failed_call) {
    exchange.where = exchange.hops.emplace_back(place_of_call(*journey.failed_call));
  }
  name_the_places(knowledge.node, exchange);
  return exchange;
}

}  // namespace dnstrace
