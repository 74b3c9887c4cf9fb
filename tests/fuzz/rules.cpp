// The rules of both netfilter engines, which are parsed and then walked.

// The C library's network headers must precede the kernel's.
#include <net/if.h>
#include <netinet/in.h>

#include <linux/netfilter_ipv4/ip_tables.h>

#include "node/rules/legacy_tables.h"
#include "node/rules/nft_expressions.h"
#include "node/rules/walk.h"
#include "node/rules/xtables.h"
#include "target.h"

namespace dnstrace::fuzz {
namespace {

struct Rules : RuleSource {
  LegacyChains chains;
  std::vector<SetElement> elements;  // of every set
  // The kernel refuses chains that loop. The walker stops too, but only after a million steps.
  int entries_left = 16;

  List<ParsedRule> chain(const Table&, const std::string& name) override {
    const auto found = chains.find(name);
    if (found == chains.end() || entries_left-- <= 0) return nullptr;
    return {std::shared_ptr<void>(), &found->second};
  }
  List<SetElement> set(const Table&, const std::string&) override {
    return {std::shared_ptr<void>(), &elements};
  }
};

// With a packet of which nothing is known, and with one of which all is.
void walk(const Rules& rules, bool ipv6) {
  const auto address = Address::parse(ipv6 ? "fd00::a" : "10.96.0.10");
  const RuleQuery known{.ipv6 = ipv6,
                        .src = address,
                        .dst = address,
                        .protocol = Protocol::udp,
                        .src_port = 40000,
                        .dst_port = 53,
                        .in_device = "eth0",
                        .out_device = "eth1",
                        .mark = 0,
                        .conntrack = Conntrack::fresh};
  for (const RuleQuery& query : {RuleQuery{.ipv6 = ipv6}, known}) {
    Rules source = rules;
    RuleWalk found;
    walk_chain(source, {}, "PREROUTING", query, found);
    for (const RuleMatch& match : found.matches) require(rules.chains.contains(match.rule.chain));
  }
}

// After a byte for the family, each piece is tried as a chain, as a rule and as a set's element.
void nftables(std::string_view input) {
  const bool ipv6 = take_byte(input) % 2 != 0;
  Rules rules;
  for (const std::vector<uint8_t>& piece : pieces_of(input)) {
    const Attributes attributes(piece);
    if (const auto chain = parse_nft_base_chain(attributes, kFamilyIpv4))
      require(chain->name.size() < piece.size());
    const ParsedRule rule = parse_nft_rule(attributes, ipv6 ? kFamilyIpv6 : kFamilyIpv4);
    if (rule.number == 0) {
      rules.elements.push_back(parse_nft_element(attributes));
    } else {
      rules.chains[*rule.number % 2 != 0 ? "PREROUTING" : "other"].push_back(rule);
    }
  }
  walk(rules, ipv6);
}

void xtables(std::string_view input) {
  constexpr auto kNames = std::to_array({"comment", "udp", "tcp", "multiport", "mark", "conntrack", "DNAT"});
  const uint8_t choice = take_byte(input);
  const bool ipv6 = choice >= 128;
  const Extension extension{kNames[choice % kNames.size()], take_byte(input) % 4U, bytes_in(input)};
  Rules rules;
  ParsedRule& rule = rules.chains["PREROUTING"].emplace_back(ParsedRule{.verdict = {Verdict::Kind::drop}});
  add_match(extension, rule);
  add_target(extension, ipv6, rule);
  walk(rules, ipv6);
}

void legacy_table(std::string_view input) {
  const bool ipv6 = take_byte(input) % 2 != 0;
  const auto info = read_as<ipt_getinfo>(bytes_in(take(input, sizeof(ipt_getinfo))));
  Rules rules;
  rules.chains = parse_legacy_table(ipv6 ? kFamilyIpv6 : kFamilyIpv4, info, bytes_in(input));
  walk(rules, ipv6);
}

const Target kNftables("nftables", 1500, nftables);
const Target kXtables("xtables", 3000, xtables);
const Target kLegacyTable("legacy-table", 2000, legacy_table);

}  // namespace
}  // namespace dnstrace::fuzz
