#include "analysis/untraced.h"

#include <fmt/core.h>

#include <cerrno>

#include "analysis/causes/background.h"
#include "analysis/causes/catalogue.h"
#include "analysis/causes/deciding_rule.h"
#include "analysis/causes/route_choice.h"
#include "base/lists.h"

namespace dnstrace {
namespace {

using namespace causes;

constexpr size_t kMostBackendsTried = 16;
constexpr std::string_view kTraceIt = "trace it where BPF can load ('dnstrace doctor' says what that takes)";

const CauseRule& cause_of(const DecidingRule& rule) {
  switch (meaning_of(rule.rule, true)) {
    case RuleMeaning::network_policy:
      return kNetworkPolicy;
    case RuleMeaning::pod_not_programmed:
      return kCniNotReady;
    case RuleMeaning::reverse_path:
      return kRpFilter;
    case RuleMeaning::no_such_service:
      return kNoServiceRule;
    case RuleMeaning::firewall:
      break;
  }
  return rule.is_policy ? kFirewallPolicy : kFirewallRule;
}

// The way to one backend.
class Way {
 public:
  Way(const Attempt& attempt, const Case& facts, const Endpoint& backend)
      : attempt_(attempt),
        facts_(facts),
        journey_(attempt.journey),
        node_(facts.node),
        host_(node_.node_netns()),
        backend_(backend),
        pod_(node_.find_pod(host_, backend.address, journey_.start)) {
    const auto links = node_.links(host_, journey_.start);
    if (pod_) server_netns_ = pod_->netns;
    if (any_of(items(links), [&](const Link& link) { return link.owns(backend.address); }))
      server_netns_ = host_;
    if (backend.address.is_loopback()) server_netns_ = journey_.client_netns;
    const auto own = node_.find_pod(host_, journey_.asked.src.address, journey_.start);
    if (const Link* veth = own ? find_link(items(links), own->host_link) : nullptr) {
      const Link* bridge = find_link(items(links), veth->master);
      entrance_ = (bridge != nullptr ? bridge : veth)->name;
    }
    if (crosses_node() && server_netns_ != host_)
      route_ = look_up_route(facts, {host_, journey_.start, {journey_.asked.src, backend}, 0, entrance_});
  }

  // What in the node's state is enough to lose it.
  std::optional<Finding> fault() const {
    // A silent drop cannot be what refused it.
    for (const DecidingRule& rule : dropping_rules(true).rules) {
      if (attempt_.error != ECONNREFUSED || rule.verdict == "reject") return blame_rule(rule);
    }
    if (auto finding = blame_forwarding()) return finding;
    if (auto finding = blame_route()) return finding;
    return blame_listener();
  }

  // All that can be said if there is no such fault.
  Finding doubt() const {
    const bool refused = attempt_.end == Attempt::End::refused;
    std::string explanation =
        fmt::format("{} to {} {}", facts_.packet_name(), backend_.to_string(),
                    refused ? fmt::format("was refused ({})", errno_name(attempt_.error))
                            : "got no answer within " + format_duration(journey_.end - journey_.start));
    const std::string way = facts_.command_in(host_, "ip route get " + backend_.address.to_string());
    const auto [suspects, all_read] = dropping_rules(false);
    const bool saw_the_way = all_read && (crosses_node() || backend_.address.is_loopback());
    if (!suspects.empty() || !saw_the_way || (refused && server_netns_ != 0)) {
      explanation += "; it was not traced, so where it was lost is not known";
      if (!saw_the_way) explanation += "; not all the rules and routes on its way could be read";
      if (!suspects.empty())
        explanation += fmt::format("; {} may drop it, such as {}", counted(suspects.size(), "rule", "rules"),
                                   suspects.back().describe());
      return {kKernelDrop.id,
              {},
              explanation,
              suspects.empty() ? way : suspects.back().listing_command(facts_),
              std::string(kTraceIt)};
    }
    explanation += "; it was not traced, and no rule, route or sysctl on this node accounts for that";
    const CauseRule& cause = server_netns_ != 0 ? kServerSilent : refused ? kRejectedOutside : kLostOutside;
    return {cause.id,
            {},
            explanation,
            way,
            fmt::format("check {}, or {}",
                        server_netns_ != 0 ? "whether the server is overloaded or stuck"
                                           : "the server and the way to it",
                        kTraceIt)};
  }

 private:
  bool crosses_node() const {
    return journey_.client_netns == host_ || (!entrance_.empty() && !backend_.address.is_loopback());
  }
  bool is_forwarded() const {
    return crosses_node() && journey_.client_netns != host_ && server_netns_ != host_;
  }

  // Straight across a bridge, where the node's own hooks see it only with br_netfilter.
  bool is_bridged() const { return route_ && route_->device == entrance_ && backend_ == journey_.asked.dst; }
  bool meets_node_rules() const {
    const std::string setting = backend_.address.is_ipv6() ? "ip6tables" : "iptables";
    return !is_bridged() || node_.sysctl(host_, "net/bridge/bridge-nf-call-" + setting, journey_.start) == 1;
  }

  struct Suspects {
    std::vector<DecidingRule> rules;
    bool all_read = true;
  };

  Suspects dropping_rules(bool only_certain) const {
    Suspects found;
    const auto walk = [&](NetnsId netns, NetfilterHook hook, const Endpoint& destination) {
      RuleQuery query{.hook = hook,
                      .ipv6 = destination.address.is_ipv6(),
                      .src = journey_.asked.src.address,
                      .dst = destination.address,
                      .protocol = journey_.protocol,
                      .src_port = journey_.asked.src.port,
                      .dst_port = destination.port,
                      .conntrack = Conntrack::fresh};
      if (netns == host_ && !entrance_.empty()) query.in_device = entrance_;
      if (hook == NetfilterHook::forward && route_ && !route_->device.empty())
        query.out_device = route_->device;
      const RuleWalk tried = node_.walk_rules(netns, query, journey_.start);
      found.all_read &= tried.whole;
      for (const RuleMatch& match : tried.matches) {
        const bool rejects = match.action == RuleMatch::Action::reject;
        if ((!rejects && match.action != RuleMatch::Action::drop) || (only_certain && !match.certain))
          continue;
        found.rules.push_back({netns, match.table, match.rule, !match.rule.number, Confidence::inferred,
                               match.chains,
                               !match.rule.number ? "policy"
                               : rejects          ? "reject"
                                                  : "drop"});
      }
    };
    walk(journey_.client_netns, NetfilterHook::output,
         journey_.client_netns == host_ ? backend_ : journey_.asked.dst);
    if (crosses_node() && journey_.client_netns != host_ && meets_node_rules())
      walk(host_, NetfilterHook::prerouting, journey_.asked.dst);
    if (is_forwarded() && meets_node_rules()) walk(host_, NetfilterHook::forward, backend_);
    if (server_netns_ != 0) walk(server_netns_, NetfilterHook::input, backend_);
    return found;
  }

  Finding blame_rule(const DecidingRule& rule) const {
    const CauseRule& cause = cause_of(rule);
    const std::string_view fix = owners_fix(rule.rule, true);
    Finding finding =
        rule.finding(facts_,
                     fmt::format("{} to {} fits {} {}, which stops it", facts_.packet_name(),
                                 backend_.to_string(), rule.describe(), facts_.place(rule.netns)),
                     std::string(fix.empty() ? cause.usual_fix : fix));
    finding.cause = cause.id;
    return finding;
  }

  std::optional<Finding> blame_forwarding() const {
    const std::string path = backend_.address.is_ipv6()
                                 ? "net/ipv6/conf/all/forwarding"
                                 : fmt::format("net/ipv4/conf/{}/forwarding", entrance_);
    if (!is_forwarded() || is_bridged() || node_.sysctl(host_, path, journey_.start) != 0)
      return std::nullopt;
    return Finding{kForwardingOff.id,
                   {},
                   fmt::format("forwarding is off on {} on the node ({} is 0)", entrance_, sysctl_name(path)),
                   facts_.command_in(host_, "sysctl " + shell_quote(sysctl_name(path))),
                   std::string(kForwardingOff.usual_fix),
                   {sysctl_evidence(path, 0)}};
  }

  std::optional<Finding> blame_route() const {
    if (!route_ || (route_->type() == Route::Type::unicast && !(pod_ && route_->is_default())) ||
        route_->type() == Route::Type::other)
      return std::nullopt;
    const CauseRule& cause = route_->is_by_policy() ? kPolicyRoute
                             : route_->is_default() ? kMissingPodRoute
                                                    : kBlackholeRoute;
    return Finding{cause.id,
                   {},
                   fmt::format("the node's best route to {}{} is \"{}\"", backend_.address.to_string(),
                               pod_ ? ", a pod of its own," : "",
                               route_->route ? route_->words : describe(route_->rule)),
                   show_routes_to(facts_, host_, backend_.address),
                   std::string(cause.usual_fix),
                   {route_->evidence()}};
  }

  std::optional<Finding> blame_listener() const {
    const auto listeners =
        server_netns_ != 0 ? node_.listeners(server_netns_, journey_.protocol, journey_.start) : nullptr;
    if (!listeners || attempt_.error != ECONNREFUSED || any_of(*listeners, [&](const Listener& each) {
          return each.endpoint == backend_ ||
                 (each.endpoint.port == backend_.port && each.endpoint.address.is_unspecified());
        }))
      return std::nullopt;
    return Finding{kNoListener.id,
                   {},
                   fmt::format("{} was refused, and nothing listens on {} {} {}", facts_.packet_name(),
                               name_of(journey_.protocol), backend_.to_string(), facts_.place(server_netns_)),
                   facts_.command_in(server_netns_, "ss -lnptu"),
                   std::string(kNoListener.usual_fix)};
  }

  const Attempt& attempt_;
  const Case& facts_;
  const Journey& journey_;
  NodeState& node_;
  NetnsId host_;
  Endpoint backend_;
  std::optional<Pod> pod_;
  NetnsId server_netns_ = 0;  // zero if it is not on this node
  std::string entrance_;      // where the node takes in the client's packets
  std::optional<RouteChoice> route_;
};

std::optional<Finding> blame_service(const Case& facts) {
  const Endpoint& target = facts.journey.asked.dst;
  const Service& service = facts.service();
  const NetnsId host = facts.node.node_netns();
  const std::string confirm = facts.command_in(
      host, "sh -c " + shell_quote(
                           "{ nft list ruleset; iptables-legacy-save; ipvsadm -Ln; } 2>/dev/null | grep -F " +
                           target.address.to_string()));
  if (service.exists() && service.complete && service.backends.empty()) {
    return Finding{kNoEndpoints.id,
                   {},
                   fmt::format("the node's rules give Service {} no endpoints",
                               service.name.empty() ? target.to_string() : service.name),
                   confirm,
                   std::string(kNoEndpoints.usual_fix),
                   {service_evidence(target, service)}};
  }
  // Cilium and Mizar keep their Services elsewhere, so the node must be seen to have kube-proxy's.
  constexpr uint16_t kApiPort = 443;
  if (service.exists() || !service.complete ||
      !(holds(facts.settings.dns_services, target.address) ||
        facts.node.resolver_role(facts.journey.client_netns, 0, target.address).of_kubelet) ||
      facts.knowledge.services
          .addresses_on(host, target.address.is_ipv6(), Protocol::tcp, kApiPort, facts.journey.start)
          .empty())
    return std::nullopt;
  const auto links = facts.node.links(host, facts.journey.start);
  if (any_of(items(links), [&](const Link& link) { return link.owns(target.address); })) return std::nullopt;
  return Finding{
      kNoServiceRule.id,
      {},
      fmt::format("the node has no Service rule for {}, the cluster's DNS address", target.to_string()),
      confirm,
      std::string(kNoServiceRule.usual_fix),
      {service_evidence(target, service)}};
}

Finding explain_loss(const Attempt& attempt, const Case& facts) {
  if (auto finding = blame_service(facts)) return std::move(*finding);
  std::vector<Endpoint> backends = facts.service().backends;
  if (backends.empty()) backends.push_back(attempt.journey.asked.dst);
  for (size_t i = 0; i < std::min(backends.size(), kMostBackendsTried); i++) {
    std::optional<Finding> finding = Way(attempt, facts, backends[i]).fault();
    if (!finding) continue;
    if (backends.size() > 1)
      finding->explanation +=
          fmt::format("; that is one of {} backends, and which was chosen is not known", backends.size());
    return std::move(*finding);
  }
  Finding doubt = Way(attempt, facts, backends.front()).doubt();
  if (backends.size() == 1) return doubt;
  doubt.explanation =
      fmt::format("{} to {} failed; it was not traced, so which of its {} backends was chosen is not known",
                  facts.packet_name(), attempt.journey.asked.dst.to_string(), backends.size());
  const auto differs = [&](const Endpoint& each) {
    return Way(attempt, facts, each).doubt().cause != doubt.cause;
  };
  if (backends.size() > kMostBackendsTried || any_of(backends, differs)) {
    doubt.cause = kKernelDrop.id;
    doubt.fix = kTraceIt;
  }
  return doubt;
}

std::optional<Finding> first_fitting(const Case& facts, std::initializer_list<const CauseRule*> rules) {
  for (const CauseRule* rule : rules) {
    if (std::optional<Finding> finding = rule->test(facts)) {
      finding->cause = rule->id;
      return finding;
    }
  }
  return std::nullopt;
}

std::optional<Finding> explain(const Attempt& attempt, const Case& facts) {
  using enum Attempt::End;
  const Journey& journey = attempt.journey;
  if (attempt.end == answered) return first_fitting(facts, {&kServerError, &kNameNotFound, &kSlowAnswer});
  if (attempt.end == not_sent)
    return first_fitting(facts, {&kPolicyRoute, &kBlackholeRoute, &kNoRoute, &kKernelDrop});
  const bool was_connected = journey.protocol == Protocol::tcp && !journey.connecting;
  if (attempt.end != garbled && !was_connected) return explain_loss(attempt, facts);
  const CauseRule& cause = attempt.end == garbled ? kServerError : kServerSilent;
  return Finding{
      cause.id,
      {},
      fmt::format("{} {}", facts.server_name(),
                  attempt.end == garbled     ? "sent something that is no valid answer to the query"
                  : attempt.end == timed_out ? "accepted the connection, and no answer came within " +
                                                   format_duration(journey.end - journey.start)
                                             : "accepted the connection, and closed it without an answer"),
      fmt::format("ss -lnp 'sport = :{}'  # where the server runs", journey.asked.dst.port),
      std::string(cause.usual_fix)};
}

Outcome outcome_of(const Attempt& attempt, const std::optional<Finding>& finding) {
  if (attempt.end == Attempt::End::answered || attempt.end == Attempt::End::garbled) return Outcome::answered;
  if (attempt.end == Attempt::End::not_sent) return Outcome::not_sent;
  if (finding->cause == kServerSilent.id) return Outcome::unanswered;
  const bool left = finding->cause == kLostOutside.id || finding->cause == kRejectedOutside.id ||
                    finding->cause == kNoServiceRule.id || finding->cause == kMissingPodRoute.id;
  return left ? Outcome::left_node : Outcome::dropped;
}

}  // namespace

Exchange diagnose_untraced(const Attempt& attempt, Knowledge& knowledge) {
  const Journey& journey = attempt.journey;
  NodeState& node = knowledge.node;
  const Case facts{journey,   {},
                   knowledge, knowledge.settings,
                   node,      attempt.end == Attempt::End::answered ? Outcome::answered : Outcome::not_sent};
  Exchange exchange{
      .kind = journey.kind,
      .protocol = journey.protocol,
      .start = journey.start,
      .end = journey.end,
      .latency = facts.latency(),
      .finding = explain(attempt, facts),
      .client = {journey.asked.src, journey.client_netns, std::string(journey.process.name.view()), "",
                 node.pod_in(journey.client_netns, journey.start)},
      .target = {.endpoint = journey.asked.dst,
                 .service = facts.service().name,
                 .pod = node.pod_at(journey.asked.dst.address, journey.start)},
      .dns = journey.dns,
      .where = {.netns = journey.client_netns}};
  exchange.outcome = outcome_of(attempt, exchange.finding);
  if (exchange.finding) exchange.finding->confidence = Confidence::inferred;
  const std::vector<Endpoint>& backends = facts.service().backends;
  exchange.backend = backends.size() != 1 ? exchange.target
                                          : Party{.endpoint = backends[0],
                                                  .pod = node.pod_at(backends[0].address, journey.start)};
  name_the_places(node, exchange);
  return exchange;
}

}  // namespace dnstrace
