#include "diagnose/prediction.h"

#include <fmt/core.h>
#include <cerrno>

#include "base/lists.h"
#include "diagnose/evidence/route_choice.h"

namespace dnstrace {
namespace {

constexpr size_t kMostBackendsTried = 16;

// Predicts the path to one backend.
class PathPredictor {
 public:
  PathPredictor(const Case& facts, const Endpoint& backend, int error)
      : facts_(facts),
        journey_(facts.journey),
        node_(facts.node),
        host_(node_.node_netns()),
        backend_(backend),
        error_(error),
        pod_(node_.find_pod(host_, backend.address, journey_.start)) {
    const auto links = node_.links(host_, journey_.start);
    if (pod_) server_netns_ = pod_->netns;
    if (has_address(items(links), backend.address)) server_netns_ = host_;
    if (backend.address.is_loopback()) server_netns_ = journey_.client_netns;
    const auto own = node_.find_pod(host_, journey_.asked.src.address, journey_.start);
    if (const Link* veth = own ? find_link(items(links), own->host_link) : nullptr) {
      const Link* bridge = find_link(items(links), veth->master);
      entrance_ = (bridge != nullptr ? bridge : veth)->name;
    }
    if (crosses_node() && server_netns_ != host_)
      route_ = look_up_route(facts, {host_, journey_.start, {journey_.asked.src, backend}, 0, entrance_});
  }

  Prediction predict() && {
    add(Step::send, journey_.client_netns).tuple = journey_.asked;
    if (crosses_node() && journey_.client_netns != host_) add(Step::receive, host_, entrance_);
    result_.has_fault = meets_empty_service() || lacks_service_rule() || meets_dropping_rule() ||
                        is_not_forwarded() || meets_wrong_route() || finds_no_listener();
    if (!result_.has_fault) end_without_fault();
    return std::move(result_);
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

  Hop& add(Step step, NetnsId netns, std::string_view device = {}) {
    return result_.request.path.emplace_back(Hop{.time = journey_.start,
                                                 .step = step,
                                                 .netns = netns,
                                                 .device = ShortName::of(device),
                                                 .tuple = {journey_.asked.src, backend_}});
  }

  void add_routing(const RouteChoice& route) {
    Hop& hop = journey_.client_netns == host_ ? result_.request.path.front() : add(Step::forward, host_);
    hop.device = ShortName::of(route.device);
    hop.via = route.gateway;
  }

  Hop& add_drop(NetnsId netns, DropKind kind) {
    result_.request.end = Fate::End::dropped;
    Hop& drop = add(Step::drop, netns, netns == host_ ? entrance_ : "");
    drop.conntrack = Conntrack::fresh;
    drop.drop_kind = kind;
    return drop;
  }

  void add_drop_by(const DecidingRule& rule) {
    if (rule.netns == host_ && is_forwarded() && route_) add_routing(*route_);
    add_drop(rule.netns, DropKind::netfilter);
    result_.request.filter = std::make_shared<RulePath>(
        RulePath{.netns = rule.netns, .table = rule.table, .chains = rule.chains, .rule = rule.rule});
    result_.is_rejected = rule.verdict == "reject";
  }

  void add_exit_by(const RouteChoice& route) {
    add_routing(route);
    add(Step::transmit, host_, route.device);
    result_.request.end = Fate::End::left;
  }

  static DecidingRule rule_of(NetnsId netns, const RuleMatch& match) {
    const bool is_policy = !match.rule.number;
    return {netns,
            match.table,
            match.rule,
            is_policy,
            Confidence::inferred,
            match.chains,
            is_policy                                   ? "policy"
            : match.action == RuleMatch::Action::reject ? "reject"
                                                        : "drop"};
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
        found.rules.push_back(rule_of(netns, match));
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

  bool meets_empty_service() {
    const Service& service = facts_.service();
    if (!service.complete || !service.backends.empty()) return false;
    if (service.refusal) add_drop_by(rule_of(host_, *service.refusal));
    if (service.balancer == Service::Balancer::ipvs) add_drop(host_, DropKind::ipvs);
    return result_.request.end == Fate::End::dropped;
  }

  // Some plugins keep their Services where they cannot be read, so the node must be seen to have the API
  // server's, or another for DNS.
  bool lacks_service_rule() {
    constexpr uint16_t kApiPort = 443;
    const Service& service = facts_.service();
    const Address& target = journey_.asked.dst.address;
    if (service.exists() || !service.complete || server_netns_ != 0) return false;
    const bool is_cluster_dns = holds(facts_.settings.dns_services, target) ||
                                node_.resolver_role(journey_.client_netns, 0, target).of_kubelet;
    const auto has_service_on = [&](Protocol protocol, uint16_t port) {
      return !facts_.knowledge.services.addresses_on(host_, target.is_ipv6(), protocol, port, journey_.start)
                  .empty();
    };
    if (!is_cluster_dns ||
        !(has_service_on(Protocol::tcp, kApiPort) || has_service_on(Protocol::udp, kDnsPort)))
      return false;
    add(Step::transmit, host_);
    result_.request.end = Fate::End::left;
    result_.lacks_service_rule = true;
    return true;
  }

  bool meets_dropping_rule() {
    const Suspects certain = dropping_rules(true);
    // A silent drop cannot be what refused it.
    const DecidingRule* rule = first_of(certain.rules, [&](const DecidingRule& each) {
      return error_ != ECONNREFUSED || each.verdict == "reject";
    });
    if (rule != nullptr) add_drop_by(*rule);
    return rule != nullptr;
  }

  bool is_not_forwarded() {
    const bool ipv6 = backend_.address.is_ipv6();
    const std::string path =
        ipv6 ? "net/ipv6/conf/all/forwarding" : fmt::format("net/ipv4/conf/{}/forwarding", entrance_);
    if (!is_forwarded() || is_bridged() || node_.sysctl(host_, path, journey_.start) != 0) return false;
    add_drop(host_, ipv6 ? DropKind::ipv6_forwarding : DropKind::other).route_error = ipv6 ? 0 : EHOSTUNREACH;
    return true;
  }

  bool meets_wrong_route() {
    if (!route_) return false;
    if (pod_ && route_->is_default()) {
      add_exit_by(*route_);
      return true;
    }
    const int error = error_of(*route_);
    if (error != 0) add_drop(host_, DropKind::other).route_error = static_cast<int16_t>(error);
    return error != 0;
  }

  bool finds_no_listener() {
    const auto listeners =
        server_netns_ != 0 ? node_.listeners(server_netns_, journey_.protocol, journey_.start) : nullptr;
    if (!listeners || error_ != ECONNREFUSED || any_of(*listeners, [&](const Listener& each) {
          return each.endpoint == backend_ ||
                 (each.endpoint.port == backend_.port && each.endpoint.address.is_unspecified());
        }))
      return false;
    add_drop(server_netns_, DropKind::no_socket);
    return true;
  }

  void end_without_fault() {
    auto [suspects, all_read] = dropping_rules(false);
    result_.suspects = std::move(suspects);
    result_.saw_the_way = all_read && (crosses_node() || backend_.address.is_loopback());
    const bool is_local = server_netns_ != 0;
    // The last hop names no device, so that no cause takes it for a routing decision.
    add(is_local ? Step::deliver : Step::transmit, is_local ? server_netns_ : host_);
    const bool is_clear = result_.suspects.empty() && result_.saw_the_way && !(error_ != 0 && is_local);
    result_.request.end = !is_clear ? Fate::End::vanished : is_local ? Fate::End::delivered : Fate::End::left;
  }

  const Case& facts_;
  const Journey& journey_;
  NodeState& node_;
  NetnsId host_;
  Endpoint backend_;
  int error_;
  std::optional<Pod> pod_;
  NetnsId server_netns_ = 0;  // zero if it is not on this node
  std::string entrance_;      // where the node takes in the client's packets
  std::optional<RouteChoice> route_;
  Prediction result_;
};

}  // namespace

Prediction predict_request(const Case& facts, int error) {
  std::vector<Endpoint> backends = facts.service().backends;
  if (backends.empty()) backends.push_back(facts.journey.asked.dst);
  Prediction result;
  bool ends_alike = backends.size() <= kMostBackendsTried;
  for (size_t i = 0; i < std::min(backends.size(), kMostBackendsTried) && !result.has_fault; i++) {
    Prediction each = PathPredictor(facts, backends[i], error).predict();
    ends_alike &= i == 0 || each.request.end == result.request.end;
    if (i == 0 || each.has_fault) result = std::move(each);
  }
  if (!result.has_fault && !ends_alike) result.request.end = Fate::End::vanished;
  result.backends = backends.size();
  result.error = error;
  return result;
}

Finding unexplained_loss(const Case& facts, std::string_view to_check) {
  constexpr std::string_view kTraceIt =
      "trace it where BPF can load ('dnstrace doctor' says what that takes)";
  const Prediction& prediction = *facts.prediction;
  const Journey& journey = facts.journey;
  const std::vector<DecidingRule>& suspects = prediction.suspects;
  Finding finding{
      .confirm = !suspects.empty() ? suspects.back().listing_command(facts)
                                   : facts.command_in(facts.node.node_netns(),
                                                      "ip route get " + facts.backend().address.to_string()),
      .fix = to_check.empty() ? std::string(kTraceIt) : fmt::format("check {}, or {}", to_check, kTraceIt)};
  if (prediction.backends > 1) {
    finding.explanation =
        fmt::format("{} to {} failed; it was not traced, so which of its {} backends was chosen is not known",
                    facts.packet_name(), journey.asked.dst.to_string(), prediction.backends);
    return finding;
  }
  finding.explanation = fmt::format(
      "{} to {} {}; it was not traced, {}", facts.packet_name(), facts.backend().to_string(),
      prediction.error != 0 ? fmt::format("was refused ({})", errno_name(prediction.error))
                            : "got no answer within " + format_duration(journey.end - journey.start),
      prediction.request.end == Fate::End::vanished || prediction.has_fault
          ? "so where it was lost is not known"
          : "and no rule, route or sysctl on this node accounts for that");
  if (!prediction.saw_the_way)
    finding.explanation += "; not all the rules and routes on its way could be read";
  if (!suspects.empty())
    finding.explanation += fmt::format("; {} may drop it, such as {}",
                                       counted(suspects.size(), "rule", "rules"), suspects.back().describe());
  return finding;
}

}  // namespace dnstrace
