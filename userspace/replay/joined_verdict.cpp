#include "replay/joined_verdict.h"

#include <fmt/core.h>

#include "model/names.h"
#include "relate/victims.h"

namespace dnstrace {
namespace {

bool is_request(const Hop& hop) {
  return hop.leg == Leg::request;
}

// The clocks are not known to the microsecond, so the wire is given half of the time that is unaccounted for.
Duration alignment(const Exchange& own, const Hop& departure, const Exchange& other) {
  const auto back = std::find_if_not(own.hops.begin(), own.hops.end(), is_request);
  const Duration away = back == own.hops.end() ? 0s : back->time - departure.time;
  const Duration there = other.hops.back().time - other.hops.front().time;
  const bool both_ways = back != own.hops.end() && !is_request(other.hops.back());
  return departure.time - other.hops.front().time +
         (both_ways ? std::max(away - there, Duration(0)) / 2 : 0s);
}

void add_path(Exchange& own, Exchange& other) {
  const auto node = static_cast<uint8_t>(own.nodes.size());
  own.nodes.push_back(other.nodes.front());
  own.joined.push_back(other.id);
  other.where.node = node;
  for (Hop& hop : other.hops) hop.node = node;
  for (Place& place : other.places) own.places.emplace_back(std::move(place)).node = node;
  const auto turn = std::find_if_not(own.hops.begin(), own.hops.end(), is_request);
  const auto offset = static_cast<uint32_t>(turn - own.hops.begin());
  own.hops.insert(turn, other.hops.begin(), other.hops.end());
  for (Frame& frame : own.frames) frame.hop += frame.hop >= offset ? other.hops.size() : 0;
  for (Frame& frame : other.frames) own.frames.emplace_back(std::move(frame)).hop += offset;
  std::sort(own.frames.begin(), own.frames.end(),
            [](const Frame& left, const Frame& right) { return left.hop < right.hop; });
}

std::string to_run_on(const std::string& node, const std::string& command) {
  return fmt::format("{}  # on {}", command, printable(node));
}

Finding lost_on_the_way(const Hop& exit, const std::string& from, const std::string& to,
                        std::string explanation, std::vector<Evidence> evidence) {
  const bool tunnelled = exit.tunnel != Tunnel::none;
  evidence.insert(evidence.begin(),
                  {"nodes", {{"from", from}, {"to", to}, {"leg", std::string(name_of(exit.leg))}}});
  return {"lost-between-nodes",
          Confidence::inferred,
          std::move(explanation),
          to_run_on(from, "ip route get " + (tunnelled ? exit.via : exit.tuple.dst.address).to_string()),
          tunnelled
              ? fmt::format("let {} through from {} to {}, in every firewall and security group between",
                            name_of(exit.tunnel), from, to)
              : fmt::format("check that the network from {} to {} routes {}, and that its firewalls and "
                            "source address checks let {} through",
                            from, to, exit.tuple.dst.address.to_string(), exit.tuple.src.address.to_string()),
          std::move(evidence)};
}

std::string way_out(const Hop& exit) {
  // Standby sees no device.
  if (exit.step == Step::send) return "to " + exit.tuple.dst.to_string();
  return fmt::format("on {} for {}{}", exit.device.view(), exit.tuple.dst.to_string(),
                     exit.tunnel == Tunnel::none
                         ? ""
                         : fmt::format(", inside {} to {}", name_of(exit.tunnel), exit.via.to_string()));
}

void adopt_cause(Exchange& own, Exchange& other) {
  const std::string& node = own.nodes.back();
  own.finding = std::move(other.finding);
  own.finding->explanation = fmt::format("on {}, {}", node, own.finding->explanation);
  own.finding->confirm = to_run_on(node, own.finding->confirm);
  own.caused_by = std::move(other.caused_by);
  own.changes = std::move(other.changes);
  if (own.outcome == Outcome::answered) return;
  own.where = other.where;
  own.stack = std::move(other.stack);
  if (other.outcome != Outcome::answered) {
    own.outcome = other.outcome;
  } else {
    own.finding->explanation += fmt::format("; the reply did not reach {} in time", own.nodes.front());
  }
}

void blame_the_way_back(Exchange& own, const Exchange& other, bool knows_clocks) {
  const std::string& from = own.nodes.back();
  const std::string& to = own.nodes[own.nodes.size() - 2];
  const uint8_t rcode = other.dns.rcode.value_or(0);
  const std::string source = other.departure() != nullptr
                                 ? fmt::format("the reply came back to {}; it left", from)
                                 : fmt::format("{} answered{}; the reply {}", from,
                                               is_server_error(rcode) ? " " + dns_rcode_name(rcode) : "",
                                               other.hops.back().step == Step::send ? "was sent" : "left it");
  own.where = other.hops.back();
  own.finding = lost_on_the_way(own.where, from, to,
                                fmt::format("{} {}, and never reached {}{}", source, way_out(own.where), to,
                                            knows_clocks ? "" : " in time"),
                                {});
}

// `replied_in_time`: the other's last hop was well before this one's wait ended. Returns whether it took the
// other's cause.
bool take_verdict(Exchange& own, Exchange& other, bool replied_in_time, bool knows_clocks) {
  if (!own.finding) return false;
  const std::string& node = own.nodes.back();
  const bool was_answered_there = other.outcome == Outcome::answered;
  // WireGuard may have discarded the reply here, and left no trace.
  if (own.finding->cause == "lost-outside" && was_answered_there && replied_in_time &&
      is_request(own.where) && encrypting_tunnel(own) != Tunnel::wireguard) {
    blame_the_way_back(own, other, knows_clocks);
  } else if (other.finding && (ends_out_of_sight(own) || other.finding->cause == own.finding->cause)) {
    adopt_cause(own, other);
    return true;
  } else if (own.finding->cause == "slow-answer" && was_answered_there && !other.finding) {
    own.finding->explanation +=
        fmt::format("; {} answered within {}, so the delay was not the server's", node,
                    format_duration(other.hops.back().time - other.hops.front().time));
    own.finding->fix = fmt::format("look for queues, or for loss that TCP had to repair, between {} and {}",
                                   own.nodes.front(), node);
  } else if (ends_out_of_sight(own)) {
    own.finding->explanation += fmt::format("; it reached {}, where {}", node,
                                            !was_answered_there ? "its end was not seen"
                                            : replied_in_time   ? "it was answered"
                                                                : "it was answered, but perhaps too late");
  }
  return false;
}

}  // namespace

void shift(Exchange& exchange, Duration offset) {
  exchange.start += offset;
  exchange.end += offset;
  exchange.where.time += offset;
  for (Hop& hop : exchange.hops) hop.time += offset;
  for (Time& time : exchange.answered_since) time += offset;
  for (NodeChange& change : exchange.changes) shift(change, offset);
}

void shift(NodeChange& change, Duration offset) {
  change.time += offset;
  change.earliest += offset;
}

bool ends_out_of_sight(const Exchange& exchange) {
  if (!exchange.finding) return false;
  const std::string_view cause = exchange.finding->cause;
  // Over TCP, an acknowledgement from afar is enough for the last.
  return cause == "no-answer" || cause == "lost-outside" || cause == "rejected-outside" ||
         (cause == "server-silent" && exchange.where.node == 0);
}

void adopt_backend(Exchange& own, const Exchange& other) {
  if (other.backend.netns != 0 || !other.backend.pod.empty()) own.backend = other.backend;
}

bool join(Exchange& own, Exchange&& other, const ClockOffset& to_other) {
  const Hop* departure = own.departure();
  if (departure == nullptr || other.hops.empty()) return false;
  const Duration aligned = alignment(own, *departure, other);
  const Time replied_by =
      other.hops.back().time + (to_other.assumed ? aligned : to_other.doubt - to_other.offset);
  shift(other, to_other.exact ? 0s : aligned);
  const Request wanted = own.answered_since.empty() ? Request() : Request::wanted_by(own);
  add_path(own, other);
  adopt_backend(own, other);
  const bool is_taken = take_verdict(own, other, replied_by < own.end, !to_other.assumed);
  // Its own node chose those answers, and the other may show that it takes more to mend the failure.
  if (!own.answered_since.empty()) {
    const Request now_wanted = Request::wanted_by(own);
    if (now_wanted.question != wanted.question || now_wanted.backend != wanted.backend)
      own.answered_since.clear();
  }
  return is_taken;
}

Tunnel encrypting_tunnel(const Exchange& exchange) {
  if (const Hop* outer = exchange.last_encrypted(Leg::request)) return outer->tunnel;
  if (!exchange.finding) return Tunnel::none;
  for (const Tunnel tunnel : {Tunnel::wireguard, Tunnel::ipsec}) {
    const std::pair<std::string_view, Evidence::Value> field("tunnel", std::string(name_of(tunnel)));
    if (any_of(exchange.finding->evidence, [&](const Evidence& each) { return holds(each.fields, field); }))
      return tunnel;
  }
  return Tunnel::none;
}

void blame_encrypted_drop(Exchange& own, const EncryptedDropIndex::Match& match, const std::string& node) {
  Exchange other = *match.verdict;
  other.nodes = {node};
  const Hop* outer = own.last_encrypted(Leg::request);
  const bool is_same_packet = match.by_id && outer != nullptr;
  const std::string_view symptom = own.cause();
  own.finding = std::move(other.finding);
  own.finding->symptom = symptom;
  own.finding->confirm = to_run_on(node, own.finding->confirm);
  own.finding->explanation = fmt::format(
      "{} on {}, {}",
      is_same_packet     ? "the query arrived still encrypted;"
      : outer != nullptr ? "the query is likely among the encrypted packets that were dropped at that time;"
                         : "the query was not seen to leave the tunnel's device, as when a handshake fails;",
      node, own.finding->explanation);
  if (!is_same_packet) {
    own.finding->confidence = Confidence::inferred;
    return;
  }
  // The verdict may be on an earlier packet that was dropped in the same way.
  Hop& drop = other.hops.back();
  drop.time = outer->time;
  drop.tuple = outer->tuple;
  drop.outer_id_or_target = outer->outer_id();
  add_path(own, other);
  own.joined.pop_back();
  own.where = drop;
  own.outcome = Outcome::dropped;
}

void blame_the_way(Exchange& own, const std::string& node, const ClockOffset& to_other, bool stood_by) {
  const Hop* outer = own.last_encrypted(Leg::request);
  const Hop* exit = outer != nullptr ? outer : own.departure();
  if (exit == nullptr || !own.finding) return;
  const std::string& from = own.nodes.at(exit->node);
  std::string explanation = fmt::format(
      "the query left {} {}, and {}", from, way_out(*exit),
      stood_by ? fmt::format("{}, on standby, neither dropped it nor left it unanswered: so either it never "
                             "came there, or its answer never came back",
                             node)
               : "never reached " + node);
  if (to_other.assumed) {
    explanation +=
        fmt::format("; the recordings share no exchange, so their clocks are taken to be within {}",
                    format_duration(std::chrono::floor<std::chrono::seconds>(to_other.doubt)));
  }
  own.finding = lost_on_the_way(*exit, from, node, std::move(explanation), std::move(own.finding->evidence));
  if (!stood_by) return;
  own.finding->fix += "; and the same for the way back";
  own.finding->evidence.front().fields.back().second = {};  // the leg
}

}  // namespace dnstrace
