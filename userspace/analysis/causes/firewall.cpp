// A netfilter rule or a chain's policy dropped the packet.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/causes/catalogue.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

constexpr uint8_t kFamilyIpv6 = 10;

struct Culprit {
  bool is_policy = false;
  Confidence confidence = Confidence::observed;
  std::string chain;
  std::optional<int64_t> number;  // an nft handle, or a legacy rule's position
  std::string comment;
};

std::string_view family_name(uint8_t family) {
  switch (family) {
    case 1:
      return "inet";
    case 5:
      return "netdev";
    case 7:
      return "bridge";
    case kFamilyIpv6:
      return "ip6";
    default:
      return "ip";
  }
}

std::optional<Culprit> nft_culprit(const Case& facts, const Fate& fate, const FilterVerdict& verdict) {
  const NetnsId netns = fate.last().netns;
  if (verdict.table.empty() || (verdict.guessed_layout && !facts.node.has_nft_chain(netns, verdict))) {
    return std::nullopt;
  }
  if (verdict.rule_handle != 0) {
    if (const auto rule = facts.node.nft_rule(netns, verdict)) {
      return Culprit{false, Confidence::observed, rule->chain, verdict.rule_handle, rule->comment};
    }
  }
  // Some rule decided, but it is gone or of an unknown kind. It lies in this chain or one that it jumps to.
  const bool rejected = fate.find_last(Step::reject) != nullptr;
  if (verdict.by_rule || rejected || !verdict.policy_drops)
    return Culprit{false, Confidence::inferred, verdict.chain};
  if (!facts.visibility.nft_rules) return std::nullopt;
  return Culprit{true, Confidence::observed, verdict.chain};
}

bool may_have_dropped(const LegacyDrop& drop, const Hop& hop, Protocol protocol) {
  if (drop.packets == 0) return false;
  // The rule saw the outer packet, whose ports are not known here.
  if (hop.tunnel != Tunnel::none) return true;
  const auto within = [](uint16_t port, std::pair<uint16_t, uint16_t> range) {
    return port >= range.first && port <= range.second;
  };
  return (!drop.src || drop.src->contains(hop.tuple.src.address)) &&
         (!drop.dst || drop.dst->contains(hop.tuple.dst.address)) &&
         (!drop.protocol || *drop.protocol == static_cast<uint8_t>(protocol)) &&
         within(hop.tuple.src.port, drop.src_ports) && within(hop.tuple.dst.port, drop.dst_ports);
}

// iptables-legacy has no hook for single rules, so the ruleset and its counters have to tell.
std::optional<Culprit> legacy_culprit(const Case& facts, const Fate& fate, const FilterVerdict& verdict) {
  const Hop& hop = fate.last();
  auto drops = facts.node.legacy_drops(hop.netns, verdict, hop.time);
  if (!drops) return std::nullopt;
  const bool rejected = fate.find_last(Step::reject) != nullptr;
  std::erase_if(*drops, [&](const LegacyDrop& drop) {
    return !may_have_dropped(drop, hop, facts.journey.protocol) || (rejected && !drop.number);
  });
  if (drops->size() == 1) {
    const LegacyDrop& drop = drops->front();
    return Culprit{!drop.number, Confidence::inferred, drop.chain, drop.number, drop.comment};
  }
  if (drops->empty() ||
      std::any_of(drops->begin(), drops->end(), [](const LegacyDrop& drop) { return !drop.number; })) {
    return std::nullopt;
  }
  return Culprit{false, Confidence::inferred, std::string(legacy_chain_of(verdict.hook))};
}

std::string describe_rule(const Culprit& culprit, const FilterVerdict& verdict) {
  const bool is_nft = verdict.engine == FilterVerdict::Engine::nft;
  const std::string table = is_nft ? fmt::format("table {} {}", family_name(verdict.family), verdict.table)
                                   : fmt::format("iptables-legacy table {}", verdict.table);
  if (culprit.is_policy) return fmt::format("the DROP policy of chain {} in {}", culprit.chain, table);
  if (!culprit.number) return fmt::format("a rule in or below chain {} in {}", culprit.chain, table);
  return fmt::format("rule {}{}{} of chain {} in {}", is_nft ? "handle " : "", *culprit.number,
                     culprit.comment.empty() ? "" : fmt::format(" (\"{}\")", culprit.comment), culprit.chain,
                     table);
}

std::string listing_command(const Culprit& culprit, const FilterVerdict& verdict) {
  if (verdict.engine == FilterVerdict::Engine::legacy) {
    return fmt::format("{}-legacy -t {} -nv --line-numbers -L {}",
                       verdict.family == kFamilyIpv6 ? "ip6tables" : "iptables", shell_quote(verdict.table),
                       shell_quote(culprit.chain));
  }
  // nft joins its arguments and parses them again, so a name with a semicolon would start a new command.
  const auto is_plain = [](const std::string& name) {
    return shell_quote(name) == name && !name.starts_with('-');
  };
  if (!is_plain(verdict.table) || !is_plain(culprit.chain)) return "nft -a list ruleset";
  return fmt::format("nft -a list chain {} {} {}", family_name(verdict.family), verdict.table, culprit.chain);
}

std::string describe_traffic(const Hop& hop, Protocol protocol) {
  if (hop.tunnel != Tunnel::none) return fmt::format("{} packets between the nodes", name_of(hop.tunnel));
  if (hop.leg == Leg::reply) {
    return fmt::format("replies from {} to {}", hop.tuple.src.to_string(), hop.tuple.dst.address.to_string());
  }
  return fmt::format("{} from {} to {}", name_of(protocol), hop.tuple.src.address.to_string(),
                     hop.tuple.dst.to_string());
}

std::optional<Finding> blame_firewall(const Case& facts, bool policy) {
  const Fate* fate = facts.dropped();
  if (fate == nullptr || !fate->filter) return std::nullopt;
  const FilterVerdict& verdict = *fate->filter;
  const bool is_nft = verdict.engine == FilterVerdict::Engine::nft;
  const auto culprit = is_nft ? nft_culprit(facts, *fate, verdict) : legacy_culprit(facts, *fate, verdict);
  if (!culprit || culprit->is_policy != policy) return std::nullopt;

  const Hop& hop = fate->last();
  const Hop* reject = fate->find_last(Step::reject);
  std::string ending = policy ? "; no rule accepted it" : "";
  if (reject != nullptr) ending = fmt::format(", with ICMP {}", name_of(reject->rejection));
  const bool rejected = reject != nullptr || (facts.journey.reset && !policy);
  return Finding{
      .confidence = culprit->confidence,
      .explanation =
          fmt::format("{} was {} {} by {}{}", facts.packet_name(), rejected ? "rejected" : "dropped",
                      facts.place(hop.netns), describe_rule(*culprit, verdict), ending),
      .confirm = facts.command_in(hop.netns, listing_command(*culprit, verdict)),
      .fix = fmt::format("accept {} {}", describe_traffic(hop, facts.journey.protocol),
                         policy ? "in that chain; an accept in another table does not override it"
                                : "ahead of that rule, or remove the rule in the program that wrote it"),
      .evidence = {{"rule",
                    {{"engine", is_nft ? "nft" : "legacy"},
                     {"family", std::string(family_name(verdict.family))},
                     {"table", verdict.table},
                     {"chain", culprit->chain},
                     {is_nft ? "handle" : "number",
                      culprit->number ? Evidence::Value(*culprit->number) : Evidence::Value()},
                     {"comment", text_or_null(culprit->comment)},
                     {"verdict", policy     ? "policy"
                                 : rejected ? "reject"
                                            : "drop"}}}}};
}

}  // namespace

std::optional<Finding> firewall_rule(const Case& facts) {
  return blame_firewall(facts, false);
}

std::optional<Finding> firewall_policy(const Case& facts) {
  return blame_firewall(facts, true);
}

}  // namespace dnstrace::causes
