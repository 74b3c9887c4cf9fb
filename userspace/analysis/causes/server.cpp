// The network did its part, and the server did not.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/causes/catalogue.h"

namespace dnstrace::causes {
namespace {

constexpr size_t kMostListenersNamed = 5;

std::string list_sockets(const Case& facts, NetnsId netns) {
  return facts.command_in(netns, facts.journey.protocol == Protocol::udp ? "ss -lnpu" : "ss -lnpt");
}

Evidence socket_evidence(const Case& facts, const Endpoint& endpoint, std::string_view process) {
  return {"socket",
          {{"protocol", std::string(name_of(facts.journey.protocol))},
           {"address", endpoint.address.to_string()},
           {"port", endpoint.port},
           {"process", text_or_null(process)}}};
}

// A finding about a server that took the request, with its socket where that is in view.
Finding blame_server(const Case& facts, std::string explanation, std::string fix) {
  Finding finding{.explanation = std::move(explanation), .fix = std::move(fix)};
  const auto& request = facts.journey.request;
  if (const Hop* arrival = request ? request->find_last(Step::deliver) : nullptr) {
    finding.confirm = list_sockets(facts, arrival->netns);
    finding.evidence.push_back(socket_evidence(facts, arrival->tuple.dst, facts.server_process()));
  } else {
    const Endpoint backend = facts.backend();
    finding.confirm =
        fmt::format("ss -lnp 'sport = :{}'  # where {} runs", backend.port, backend.address.to_string());
  }
  return finding;
}

std::string where_time_went(const Journey& journey, Duration total) {
  if (!journey.request || !journey.reply) return "";
  const Fate& request = *journey.request;
  const Fate& reply = *journey.reply;
  const Duration away = reply.path.front().time - request.last().time;
  const std::array<std::pair<Duration, std::string_view>, 4> parts{{
      {request.path.front().time - journey.start, "connecting and retransmitting"},
      {request.last().time - request.path.front().time, request.find_last(Step::neighbour)
                                                            ? "waiting for ARP or neighbour discovery"
                                                            : "on the way to the server"},
      {away, request.end != Fate::End::delivered ? "outside this node"
             : journey.protocol == Protocol::tcp ? "in the server or in retransmitting its reply"
                                                 : "inside the server"},
      {total - (reply.path.front().time - journey.start), "on the way back"},
  }};
  const auto& [time, place] = *std::max_element(parts.begin(), parts.end());
  return fmt::format(", of which {} was spent {}", format_duration(time), place);
}

std::optional<Finding> no_listener(const Case& facts) {
  const Fate* fate = facts.dropped();
  if (fate == nullptr || facts.journey.reply || !facts.found_no_socket(*fate)) return std::nullopt;
  const Hop& drop = fate->last();
  Finding finding{.confirm = list_sockets(facts, drop.netns)};

  const auto known = facts.node.listeners(drop.netns, facts.journey.protocol, drop.time);
  std::vector<Listener> listeners = items(known);
  std::string others;
  bool same_port = false;
  if (known) {
    std::stable_partition(listeners.begin(), listeners.end(), [&](const Listener& listener) {
      return listener.endpoint.port == drop.tuple.dst.port;
    });
    listeners.resize(std::min(listeners.size(), kMostListenersNamed));
    std::vector<std::string> names;
    for (const Listener& listener : listeners) {
      same_port |=
          listener.endpoint.port == drop.tuple.dst.port && !listener.endpoint.address.is_unspecified();
      names.push_back(listener.endpoint.to_string() +
                      (listener.process.empty() ? "" : " (" + listener.process + ")"));
      finding.evidence.push_back(socket_evidence(facts, listener.endpoint, listener.process));
    }
    others =
        names.empty() ? "; nothing else listens there either" : "; listening there now: " + join(names, ", ");
  }
  finding.explanation = fmt::format("{} was refused: nothing listens on {} {} {}{}", facts.packet_name(),
                                    name_of(facts.journey.protocol), drop.tuple.dst.to_string(),
                                    facts.place(drop.netns), others);
  finding.fix =
      same_port ? fmt::format("make the server bind {} or every address", drop.tuple.dst.address.to_string())
                : "start the server, or correct the port; if it is restarting, its log says why";
  return finding;
}

std::optional<Finding> socket_full(const Case& facts) {
  const Fate* fate = facts.last_fate();
  const Hop* arrival = fate != nullptr ? fate->find_last(Step::deliver) : nullptr;
  if (arrival == nullptr || facts.journey.answered_at) return std::nullopt;
  const Hop* drop = facts.drop_outside_rules();
  const bool no_room = drop != nullptr && (drop->reason == "SOCKET_RCVBUFF" || drop->reason == "PROTO_MEM" ||
                                           (lacks_reason(*drop) && contains(drop->function, "queue_rcv")));
  if (!no_room && !arrival->has(Note::accept_queue_full)) return std::nullopt;

  const bool is_server = arrival->leg == Leg::request;
  Finding finding{
      .explanation = fmt::format("{} reached {}, whose {} was full (limit {})", facts.packet_name(),
                                 is_server ? facts.server_name() : "the client",
                                 no_room ? "receive buffer" : "accept queue",
                                 no_room ? counted(arrival->limit, "byte", "bytes")
                                         : counted(arrival->limit, "connection", "connections")),
      .confirm = facts.command_in(arrival->netns, no_room ? "ss -uanmp" : "ss -lnpt"),
      .fix = fmt::format("the process reads too slowly: give it more CPU or more replicas, or a larger {}",
                         no_room ? "buffer" : "listen backlog"),
      .evidence = {socket_evidence(
          facts, arrival->tuple.dst,
          is_server ? facts.server_process() : std::string(facts.journey.process.name.view()))}};
  finding.evidence.back().fields.emplace_back("limit", arrival->limit);
  return finding;
}

// kube-dns's sidecar and CoreDNS's loop check ask their own pod too, but not in answer to the same question.
std::optional<Finding> forwarding_loop(const Case& facts) {
  constexpr uint16_t kRepeatedly = 3;
  const Journey& journey = facts.journey;
  const SelfQuery& chain = journey.self_query;
  if (chain.depth == 0 || (chain.depth < kRepeatedly && !chain.began_elsewhere)) return std::nullopt;
  // A server that crashed on finding the loop has no socket left to compare.
  const auto server = facts.server();
  if (server ? !server->is_owned_by(journey.process) : chain.depth < kRepeatedly) return std::nullopt;
  const std::string process(journey.process.name.view());
  const std::string upstream = journey.asked.dst.address.to_string();
  return Finding{
      .explanation =
          fmt::format("{} {} forwards queries to {}, which is itself, and so receives its own question again",
                      process, facts.place(journey.client_netns), upstream),
      .confirm = fmt::format("cat /proc/{}/root/etc/resolv.conf", server ? server->pid : journey.process.pid),
      .fix = journey.asked.dst.address.is_loopback()
                 ? fmt::format("the pod inherited 'nameserver {}' from the node: point the kubelet's "
                               "resolvConf at /run/systemd/resolve/resolv.conf, and recreate the DNS pods",
                               upstream)
                 : "point the server, or the kubelet's resolvConf, at an upstream resolver outside the "
                   "cluster, and recreate the DNS pods",
      .evidence = {socket_evidence(facts, journey.asked.dst, process)}};
}

std::optional<Finding> server_error(const Case& facts) {
  const Journey& journey = facts.journey;
  if (facts.outcome != Outcome::answered || !facts.server_reported_error()) return std::nullopt;
  if (journey.dns.rcode) {
    return blame_server(facts,
                        fmt::format("{} answered {}; the network delivered both ways", facts.server_name(),
                                    dns_rcode_name(*journey.dns.rcode)),
                        "read the DNS server's log, and check that it can reach its upstream servers");
  }

  return blame_server(
      facts,
      fmt::format("{} answered HTTP {}; the network delivered both ways", facts.server_name(),
                  *journey.probe.status),
      "read the application's log to see why it reports itself unhealthy, and check the probe's path");
}

std::optional<Finding> name_not_found(const Case& facts) {
  const Journey& journey = facts.journey;
  if (!journey.name_must_exist || (journey.dns.rcode != kNameError && !journey.lacks_address) ||
      !journey.dns.question)
    return std::nullopt;
  const std::string& name = journey.dns.question->name;
  const Endpoint& server = journey.asked.dst;
  return Finding{
      .explanation = fmt::format("the server at {} says that {} {}", server.to_string(), name,
                                 journey.lacks_address ? "has no address" : "does not exist (NXDOMAIN)"),
      .confirm = facts.command_in(
          journey.client_netns,
          fmt::format("dig -p {} @{} -q {}", server.port, server.address.to_string(), shell_quote(name))),
      .fix = name.starts_with("kubernetes.default.svc.")
                 ? "make the DNS server's zone agree with the kubelet's clusterDomain, and check "
                   "that it can list Services"
                 : "check the spelling, the Service's namespace, and the zones that the server "
                   "serves or forwards",
      .evidence = {{"name", {{"name", name}, {"server", server.to_string()}}}}};
}

std::optional<Finding> slow_answer(const Case& facts) {
  const std::optional<Duration> latency = facts.latency();
  if (!latency || *latency <= facts.settings.slow) return std::nullopt;
  return blame_server(
      facts,
      fmt::format("{} answered after {}{}{}", facts.server_name(), format_duration(*latency),
                  where_time_went(facts.journey, *latency),
                  facts.outcome == Outcome::dropped ? "; the client had given up" : ""),
      "look where the time went: for a server, at its CPU limit, its load and what it waits for");
}

std::optional<Finding> server_silent(const Case& facts) {
  const Journey& journey = facts.journey;
  if (facts.outcome != Outcome::unanswered || journey.failed_call || !journey.request) return std::nullopt;
  const bool in_view = journey.request->end == Fate::End::delivered;
  const std::string wait = format_duration(journey.end - journey.start);
  std::string explanation;
  std::string fix = "the network is fine: check whether the server is overloaded, throttled or stuck";
  if (journey.server_closed) {
    explanation = fmt::format("{} reached {}, which {} the connection without an answer", facts.packet_name(),
                              facts.server_name(), journey.reset ? "reset" : "closed");
    fix = "read the server's log: it may have crashed, or it may expect another protocol";
  } else if (journey.connecting) {
    explanation = fmt::format("{} reached the listening socket of {}, but no handshake followed within {}",
                              facts.packet_name(), facts.server_name(), wait);
    fix = "check whether the server has a route back to the client";
  } else if (in_view) {
    explanation = fmt::format("{} reached {}, which sent no answer within {}", facts.packet_name(),
                              facts.server_name(), wait);
  } else {
    explanation = fmt::format("{} acknowledged {}, but no answer came back within {}", facts.server_name(),
                              facts.packet_name(), wait);
    fix = "run dnstrace on the server's node, to tell a stuck server from an answer lost on the way back";
  }
  Finding finding = blame_server(facts, std::move(explanation), std::move(fix));
  if (!in_view || journey.connecting) finding.confidence = Confidence::inferred;
  if (journey.request->last().handover == Handover::user_space_stack) {
    finding.confidence = Confidence::inferred;
    finding.explanation +=
        "; the pod has a network stack of its own, such as gVisor's, which cannot be seen into";
    finding.fix = "check inside the sandbox that the server listens, and is not overloaded or stuck";
  }
  return finding;
}

}  // namespace

const CauseRule kNoListener{"no-listener", "Nothing listens on that address and port.",
                            "the namespace, and what does listen there",
                            "Start the server, or make it bind the pod's address.", no_listener};

const CauseRule kSocketFull{
    "socket-full", "The packet reached the right socket, whose receive buffer or accept queue was full.",
    "the process and the limit", "Give the server more CPU, more replicas, or a larger buffer or backlog.",
    socket_full};

const CauseRule kForwardingLoop{
    "forwarding-loop",
    "A DNS server forwards to itself, most often because its pod inherited 'nameserver 127.0.0.53'.",
    "the process, its namespace and the address",
    "Point the kubelet's resolvConf at /run/systemd/resolve/resolv.conf, and recreate the DNS pods.",
    forwarding_loop};

const CauseRule kServerError{
    "server-error", "The server answered SERVFAIL, REFUSED, FORMERR or NOTIMP, or a failing HTTP status.",
    "the code, and the server's own failed upstream query if it was seen",
    "Read the server's log, and check its way to its upstream servers.", server_error};

const CauseRule kNameNotFound{
    "name-not-found",
    "A name that should exist gave NXDOMAIN, or no address. Only 'dnstrace check' knows which should.",
    "the name and the server",
    "Check the name, and that the server's zone agrees with the kubelet's clusterDomain.", name_not_found};

const CauseRule kSlowAnswer{"slow-answer", "The answer took longer than --slow.", "where the time went",
                            "Look where the time went: for a server, at its CPU limit and what it waits for.",
                            slow_answer};

const CauseRule kServerSilent{
    "server-silent", "The request reached the server's socket, and no answer was sent.",
    "the process, and its own failed upstream query if it was seen",
    "Check whether the server is overloaded, throttled or waiting for its upstream.", server_silent};

}  // namespace dnstrace::causes
