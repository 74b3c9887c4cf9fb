#include "diagnose/evidence/deciding_rule.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "model/names.h"

namespace dnstrace {
namespace {

using Action = RuleMatch::Action;

// The dropped packet, as the rules saw it.
RuleQuery query_for_drop(const Case& facts, const Fate& fate, const RulePath& path) {
  const Hop& drop = fate.last();
  RuleQuery query{.hook = path.hook,
                  .ipv6 = path.table.family == kFamilyIpv6,
                  .table = path.table,
                  .conntrack = drop.conntrack};
  if (!path.chains.empty()) query.chain = path.chains.front();
  if (drop.tunnel != Tunnel::none) {
    query.dst = drop.via;
    // ESP may be wrapped in UDP.
    if (drop.tunnel != Tunnel::ipsec) query.protocol = Protocol{type_of(drop.tunnel).protocol};
    return query;
  }
  query.ipv6 = drop.tuple.dst.address.is_ipv6();
  query.src = drop.tuple.src.address;
  query.dst = drop.tuple.dst.address;
  query.protocol = facts.journey.protocol;
  query.src_port = drop.tuple.src.port;
  query.dst_port = drop.tuple.dst.port;
  const Passage passage = passages_of(fate).back();
  // Rules see a bridge in place of its port.
  if (const Hop* entrance = passage.entrance(); entrance != nullptr && passage.has(Step::forward)) {
    if (const auto link = facts.link_at(*entrance);
        link && link->master == 0 && path.hook == NetfilterHook::forward)
      query.in_device = link->name;
  }
  if (const Hop* routed = passage.routing()) query.out_device = routed->device.view();
  return query;
}

// Keeps those that pass, unless none does.
template <typename Test>
void prefer(std::vector<RuleMatch>& matches, Test test) {
  if (any_of(matches, test)) std::erase_if(matches, [&](const RuleMatch& match) { return !test(match); });
}

std::vector<RuleMatch> possible_drops(const Case& facts, const Fate& fate, const RulePath& path) {
  std::vector<RuleMatch> matches =
      facts.node.walk_rules(fate.last().netns, query_for_drop(facts, fate, path), fate.last().time).matches;
  const bool sent_icmp = fate.find_last(Step::reject) != nullptr;
  std::erase_if(matches, [&](const RuleMatch& match) {
    return match.action != Action::reject && (sent_icmp || match.action != Action::drop);
  });
  return matches;
}

// For a drop by nftables of which the hooks could tell no more.
std::optional<DecidingRule> only_possible_rule(const Case& facts, const Fate& fate) {
  using enum NetfilterHook;
  const Hop& drop = fate.last();
  if (drop.tunnel != Tunnel::none) return std::nullopt;
  const Passage passage = passages_of(fate).back();
  const std::vector<NetfilterHook> hooks = passage.has(Step::forward)      ? std::vector{forward, postrouting}
                                           : passage.entrance() != nullptr ? std::vector{prerouting, input}
                                                                           : std::vector{output, postrouting};
  std::vector<RuleMatch> matches;
  for (const NetfilterHook hook : hooks) {
    RuleQuery query = query_for_drop(facts, fate, {.hook = hook});
    query.table.reset();
    const RuleWalk walk = facts.node.walk_rules(drop.netns, query, drop.time);
    if (!walk.current) return std::nullopt;
    matches.insert(matches.end(), walk.matches.begin(), walk.matches.end());
  }
  std::erase_if(matches, [](const RuleMatch& match) { return match.table.engine != Engine::nft; });
  if (matches.size() != 1 || !matches[0].certain) return std::nullopt;
  return inferred_rule(drop.netns, matches[0], "drop");
}

std::optional<DecidingRule> nft_dropping_rule(const Case& facts, const Fate& fate, const RulePath& path) {
  if (path.guessed_layout || path.chains.empty()) return only_possible_rule(facts, fate);
  DecidingRule found{.table = path.table, .rule = {path.chains.front()}, .chains = path.chains};
  if (!path.by_rule && path.policy_drops && fate.find_last(Step::reject) == nullptr) {
    found.is_policy = true;
    return facts.visibility.nft_rules ? std::optional(found) : only_possible_rule(facts, fate);
  }
  // It was rewritten within the moment, or is of a kind that has no hook. Its like may be there now.
  found.confidence = Confidence::inferred;
  std::vector<RuleMatch> matches = possible_drops(facts, fate, path);
  std::erase_if(matches, [&](const RuleMatch& match) { return !holds(path.chains, match.rule.chain); });
  if (matches.size() == 1) found.rule = matches.front().rule;
  return found;
}

// iptables-legacy has no hook for single rules, so the ruleset and its counters have to tell.
std::optional<DecidingRule> legacy_dropping_rule(const Case& facts, const Fate& fate, const RulePath& path) {
  std::vector<RuleMatch> matches = possible_drops(facts, fate, path);
  // A rewrite sets counters to zero, so they can only choose among rules that fit.
  prefer(matches, [](const RuleMatch& match) { return match.has_counted == true; });
  prefer(matches, [](const RuleMatch& match) { return match.counted_lately != false; });
  if (matches.empty()) return std::nullopt;
  const RuleMatch& first = matches.front();
  DecidingRule found{.table = path.table,
                     .rule = first.rule,
                     .is_policy = !first.rule.number,
                     .confidence = Confidence::inferred,
                     .chains = first.chains};
  for (const RuleMatch& other : matches) {
    if (other.rule.chain == first.rule.chain && other.rule.number == first.rule.number) continue;
    if (!other.rule.number) return std::nullopt;
    found.chains.erase(
        std::mismatch(found.chains.begin(), found.chains.end(), other.chains.begin(), other.chains.end())
            .first,
        found.chains.end());
    found.rule = {found.chains.back()};
  }
  return found;
}

}  // namespace

DecidingRule inferred_rule(NetnsId netns, const RuleMatch& match, std::string_view verdict) {
  return {netns, match.table, match.rule, !match.rule.number, Confidence::inferred, match.chains, verdict};
}

RuleQuery query_for(NetfilterHook hook, Protocol protocol, const Tuple& tuple) {
  return {.hook = hook,
          .ipv6 = tuple.dst.address.is_ipv6(),
          .src = tuple.src.address,
          .dst = tuple.dst.address,
          .protocol = protocol,
          .src_port = tuple.src.port,
          .dst_port = tuple.dst.port};
}

const DecidingRule* dropping_rule(const Case& facts) {
  const Fate* fate = facts.dropped();
  if (fate == nullptr || !fate->filter) return nullptr;
  if (facts.looked_up_rule) return facts.looked_up_rule->get();
  const RulePath& path = *fate->filter;
  auto found = path.rule                          ? DecidingRule{.table = path.table,
                                                                 .rule = *path.rule,
                                                                 .is_policy = !path.rule->number,
                                                                 .chains = path.chains}
               : path.table.engine == Engine::nft ? nft_dropping_rule(facts, *fate, path)
                                                  : legacy_dropping_rule(facts, *fate, path);
  if (found) {
    found->netns = fate->last().netns;
    const bool rejected = fate->find_last(Step::reject) != nullptr || facts.journey.reset;
    found->verdict = found->is_policy ? "policy" : rejected ? "reject" : "drop";
    found->tracked = fate->last().conntrack != Conntrack::none;
    found->meaning = meaning_of(found->hit());
  }
  return facts.looked_up_rule.emplace(found ? std::make_shared<DecidingRule>(std::move(*found)) : nullptr)
      .get();
}

const DecidingRule* dropping_rule(const Case& facts, RuleMeaning::Purpose purpose) {
  const DecidingRule* found = dropping_rule(facts);
  return found != nullptr && found->meaning.purpose == purpose ? found : nullptr;
}

std::optional<DecidingRule> translating_rule(const Case& facts) {
  const Journey& journey = facts.journey;
  if (const RulePath* path = journey.nat.get(); path != nullptr && !path->guessed_layout) {
    const Rule gone{path->chains.back(),
                    path->rule_handle != 0 ? std::optional<int64_t>(path->rule_handle) : std::nullopt};
    return DecidingRule{path->netns,
                        path->table,
                        path->rule.value_or(gone),
                        false,
                        path->rule ? Confidence::observed : Confidence::inferred,
                        path->chains,
                        "dnat"};
  }
  const auto passage = facts.node_passage();
  if (!passage || !facts.translated() || !facts.service().in_legacy_table ||
      facts.used_old_entry(*passage) == true)
    return std::nullopt;
  const Endpoint& target = journey.asked.dst;
  const Table nat{Engine::legacy, target.address.is_ipv6() ? kFamilyIpv6 : kFamilyIpv4, "nat"};
  const RuleQuery query{
      .hook = passage->entrance() != nullptr ? NetfilterHook::prerouting : NetfilterHook::output,
      .ipv6 = target.address.is_ipv6(),
      .table = nat,
      .dst = target.address,
      .protocol = journey.protocol,
      .dst_port = target.port};
  for (const RuleMatch& match : facts.node.walk_rules(passage->netns(), query, journey.start).matches) {
    if (match.translation && match.translation->covers(facts.backend()))
      return inferred_rule(passage->netns(), match, "dnat");
  }
  return std::nullopt;
}

std::optional<DecidingRule> redirecting_rule(const Case& facts) {
  if (!facts.journey.request) return std::nullopt;
  const Passage passage = passages_of(*facts.journey.request).back();
  const Hop& first = passage.first();
  const Endpoint& reached = passage.last().tuple.dst;
  if (first.tuple.dst == reached) return std::nullopt;
  if (auto seen = facts.journey.nat ? translating_rule(facts) : std::nullopt;
      seen && seen->netns == first.netns && seen->rule.local_port == reached.port)
    return seen;
  RuleQuery query = query_for(first.step == Step::send ? NetfilterHook::output : NetfilterHook::prerouting,
                              facts.journey.protocol, first.tuple);
  query.nat = true;
  for (const RuleMatch& match : facts.node.walk_rules(first.netns, query, first.time).matches) {
    if (match.rule.local_port == reached.port) return inferred_rule(first.netns, match, "dnat");
  }
  return std::nullopt;
}

std::string DecidingRule::describe() const {
  const bool is_nft = table.engine == Engine::nft;
  const std::string place =
      is_nft ? fmt::format("table {} {}", family_name(table.family), table.name)
             : fmt::format("{}tables-legacy table {}", family_name(table.family), table.name);
  if (is_policy) return fmt::format("the DROP policy of chain {} in {}", rule.chain, place);
  if (!rule.number) return fmt::format("a rule in or below chain {} in {}", rule.chain, place);
  return fmt::format("rule {}{}{} of chain {} in {}", is_nft ? "handle " : "", *rule.number,
                     rule.comment.empty() ? "" : fmt::format(" (\"{}\")", rule.comment), rule.chain, place);
}

std::string DecidingRule::account(const Case& facts) const {
  return fmt::format("{} was {} {} by {}", facts.packet_name(), verdict == "reject" ? "rejected" : "dropped",
                     facts.place(netns), describe());
}

Finding DecidingRule::finding(const Case& facts, std::string explanation, std::string fix) const {
  return {
      .confidence = confidence,
      .explanation = std::move(explanation),
      .confirm = meaning.confirm.empty() ? listing_command(facts) : facts.command_in(netns, meaning.confirm),
      .fix = meaning.fix.empty() ? std::move(fix) : std::string(meaning.fix),
      .evidence = {evidence()}};
}

std::string DecidingRule::listing_command(const Case& facts) const {
  if (table.engine == Engine::legacy) {
    return facts.command_in(
        netns, fmt::format("{}tables-legacy -t {} -nv --line-numbers -L {}", family_name(table.family),
                           shell_quote(table.name), shell_quote(rule.chain)));
  }
  // nft joins its arguments and parses them again, so a name with a semicolon would start a new command.
  const auto is_plain = [](const std::string& name) {
    return shell_quote(name) == name && !name.starts_with('-');
  };
  if (!is_plain(table.name) || !is_plain(rule.chain)) return facts.command_in(netns, "nft -a list ruleset");
  return facts.command_in(
      netns, fmt::format("nft -a list chain {} {} {}", family_name(table.family), table.name, rule.chain));
}

Evidence DecidingRule::evidence() const {
  return {"rule",
          {{"engine", std::string(name_of(table.engine))},
           {"family", std::string(family_name(table.family))},
           {"table", table.name},
           {"chain", rule.chain},
           {table.engine == Engine::nft ? "handle" : "number",
            rule.number ? Evidence::Value(*rule.number) : Evidence::Value()},
           {"comment", text_or_null(rule.comment)},
           {"verdict", std::string(verdict)},
           {"chains", chains},
           {"confidence", std::string(name_of(confidence))},
           {"netns", netns}}};
}

}  // namespace dnstrace
