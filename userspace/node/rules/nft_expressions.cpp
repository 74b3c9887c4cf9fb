#include "node/rules/nft_expressions.h"

#include <endian.h>
#include <netinet/in.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>

#include <map>

#include "base/lists.h"
#include "node/rules/xtables.h"

namespace dnstrace {
namespace {

uint32_t number_in(const Attributes& attributes, uint16_t type) {
  return be32toh(attributes.number<uint32_t>(type).value_or(0));
}

Value data_in(const Attributes& attributes, uint16_t type) {
  return value_of(attributes.nested(type).bytes(NFTA_DATA_VALUE));
}

// A run of {type, length, value} with one-byte types and lengths, in which type zero is the comment.
std::string_view comment_in(ByteSpan data) {
  while (data.size() >= 2 && data.size() >= size_t{2} + data[1]) {
    if (data[0] == 0) return bounded_string(reinterpret_cast<const char*>(data.data() + 2), data[1]);
    data = data.subspan(2 + data[1]);
  }
  return {};
}

Verdict verdict_in(const Attributes& data) {
  using enum Verdict::Kind;
  const Attributes verdict = data.nested(NFTA_DATA_VERDICT);
  if (verdict.bytes(NFTA_VERDICT_CODE).empty()) return {};
  switch (static_cast<int32_t>(number_in(verdict, NFTA_VERDICT_CODE))) {
    case NF_DROP:
      return {drop};
    case NF_ACCEPT:
      return {accept};
    case NFT_JUMP:
      return {jump, verdict.text(NFTA_VERDICT_CHAIN)};
    case NFT_GOTO:
      return {go_to, verdict.text(NFTA_VERDICT_CHAIN)};
    case NFT_RETURN:
      return {leave_chain};
    default:
      return {};
  }
}

// A rule is a little program over registers. This follows what each register holds, by name and not by value.
class RuleParser {
 public:
  explicit RuleParser(uint8_t family) : ipv6_(family == kFamilyIpv6), is_arp_(family == kFamilyArp) {}

  void add(const std::string& name, const Attributes& data) {
    constexpr std::array<std::string_view, 4> kWithoutEffect{"counter", "log", "dynset", "objref"};
    if (name == "payload") {
      is_arp_ ? load_arp(data)
              : load(data, NFTA_PAYLOAD_DREG, payload_field(data), number_in(data, NFTA_PAYLOAD_LEN));
    } else if (name == "meta") {
      load_meta(data);
    } else if (name == "ct") {
      load(data, NFTA_CT_DREG,
           number_in(data, NFTA_CT_KEY) == NFT_CT_STATE ? Field::conntrack : Field::unknown, 4);
    } else if (name == "numgen" || name == "hash") {
      load(data, name == "hash" ? int{NFTA_HASH_DREG} : int{NFTA_NG_DREG}, Field::unknown, 4);
    } else if (name == "bitwise") {
      mask(data);
    } else if (name == "cmp") {
      compare(data);
    } else if (name == "range") {
      rule.conditions.push_back({take(data, NFTA_RANGE_SREG),
                                 {{data_in(data, NFTA_RANGE_FROM_DATA), data_in(data, NFTA_RANGE_TO_DATA)}},
                                 number_in(data, NFTA_RANGE_OP) == NFT_RANGE_NEQ});
    } else if (name == "lookup") {
      look_up(data);
    } else if (name == "immediate") {
      const uint32_t word = word_of(data, NFTA_IMMEDIATE_DREG);
      if (word == 0) rule.verdict = verdict_in(data.nested(NFTA_IMMEDIATE_DATA));
      constants_[word] = data_in(data, NFTA_IMMEDIATE_DATA);
    } else if (name == "nat") {
      translate(data);
    } else if (name == "match") {
      add_match({data.text(NFTA_MATCH_NAME), number_in(data, NFTA_MATCH_REV), data.bytes(NFTA_MATCH_INFO)},
                rule);
    } else if (name == "target") {
      add_target(
          {data.text(NFTA_TARGET_NAME), number_in(data, NFTA_TARGET_REV), data.bytes(NFTA_TARGET_INFO)},
          ipv6_, rule);
    } else if (name == "reject") {
      rule.verdict.kind = Verdict::Kind::reject;
    } else if (name == "masq") {
      rule.verdict.kind = Verdict::Kind::snat;
    } else if (name == "redir") {
      rule.verdict.kind = Verdict::Kind::dnat;
      rule.local_port =
          be16toh(read_as<uint16_t>(bytes_of(constants_[word_of(data, NFTA_REDIR_REG_PROTO_MIN)])));
    } else if (name == "queue") {
      rule.queue_to(be16toh(read_as<uint16_t>(data.bytes(NFTA_QUEUE_NUM))),
                    be16toh(read_as<uint16_t>(data.bytes(NFTA_QUEUE_TOTAL))));
    } else if (name == "notrack") {
      rule.verdict.kind = Verdict::Kind::notrack;
    } else if (!holds(kWithoutEffect, name)) {
      // `fib saddr . iif oif missing`
      rule.checks_reverse_path |= name == "fib" &&
                                  (number_in(data, NFTA_FIB_FLAGS) & NFTA_FIB_F_SADDR) != 0 &&
                                  number_in(data, NFTA_FIB_RESULT) != NFT_FIB_RESULT_ADDRTYPE;
      rule.has_other_conditions = true;
      operands_.clear();
    }
  }

  ParsedRule rule;

 private:
  // Registers go by two sets of numbers, of 16 bytes and of 4.
  static uint32_t word_of(const Attributes& data, uint16_t type) {
    const uint32_t number = number_in(data, type);
    return number < NFT_REG32_00 ? number * 4 : number - NFT_REG32_00 + 4;
  }

  Field payload_field(const Attributes& data) const {
    const uint32_t base = number_in(data, NFTA_PAYLOAD_BASE);
    const uint32_t offset = number_in(data, NFTA_PAYLOAD_OFFSET);
    if (base == NFT_PAYLOAD_TRANSPORT_HEADER && offset == 0) return Field::src_port;
    if (base == NFT_PAYLOAD_TRANSPORT_HEADER && offset == 2) return Field::dst_port;
    if (base != NFT_PAYLOAD_NETWORK_HEADER) return Field::unknown;
    if (offset == (ipv6_ ? 6 : 9)) return Field::protocol;
    if (offset == (ipv6_ ? 8 : 12)) return Field::src;
    return offset == (ipv6_ ? 24 : 16) ? Field::dst : Field::unknown;
  }

  void load(const Attributes& data, uint16_t type, Field field, size_t size) {
    if (!data.bytes(type).empty()) operands_[word_of(data, type)] = {field, size};
  }

  void load_arp(const Attributes& data) {
    constexpr uint32_t kSender = 14;
    constexpr uint32_t kTarget = 24;
    if (data.bytes(NFTA_PAYLOAD_DREG).empty()) return;
    const uint32_t offset = number_in(data, NFTA_PAYLOAD_OFFSET);
    Operand operand{Field::arp_header, number_in(data, NFTA_PAYLOAD_LEN), {}, offset};
    if (offset == kSender || offset == kTarget)
      operand = {offset == kSender ? Field::src : Field::dst, operand.size};
    if (number_in(data, NFTA_PAYLOAD_BASE) != NFT_PAYLOAD_NETWORK_HEADER) operand.field = Field::unknown;
    operands_[word_of(data, NFTA_PAYLOAD_DREG)] = std::move(operand);
  }

  void load_meta(const Attributes& data) {
    constexpr size_t kNameSize = 16;
    switch (number_in(data, NFTA_META_KEY)) {
      case NFT_META_NFPROTO:
        return load(data, NFTA_META_DREG, Field::family, 1);
      case NFT_META_L4PROTO:
        return load(data, NFTA_META_DREG, Field::protocol, 1);
      case NFT_META_IIFNAME:
        return load(data, NFTA_META_DREG, Field::in_device, kNameSize);
      case NFT_META_OIFNAME:
        return load(data, NFTA_META_DREG, Field::out_device, kNameSize);
      case NFT_META_MARK:
        return load(data, NFTA_META_DREG, Field::mark, 4);
      default:
        return load(data, NFTA_META_DREG, Field::unknown, 4);
    }
  }

  Operand take(const Attributes& data, uint16_t type) {
    auto entry = operands_.extract(word_of(data, type));
    return entry ? std::move(entry.mapped()) : Operand();
  }

  void mask(const Attributes& data) {
    Operand operand = take(data, NFTA_BITWISE_SREG);
    const Value flips = data_in(data, NFTA_BITWISE_XOR);
    if (flips.empty() || flips.find_first_not_of('\0') != Value::npos || !operand.mask.empty())
      operand.field = Field::unknown;
    operand.mask = data_in(data, NFTA_BITWISE_MASK);
    operands_[word_of(data, NFTA_BITWISE_DREG)] = std::move(operand);
  }

  void compare(const Attributes& data) {
    Operand operand = take(data, NFTA_CMP_SREG);
    const Value value = data_in(data, NFTA_CMP_DATA);
    const uint32_t test = number_in(data, NFTA_CMP_OP);
    operand.size = value.size();
    // An inet table's rule says which family it means before it reads an address.
    if (operand.field == Field::family && test == NFT_CMP_EQ) ipv6_ = value == Value{kFamilyIpv6};
    std::pair range{value, value};
    if (test == NFT_CMP_LTE || test == NFT_CMP_GT) range.first.assign(value.size(), '\0');
    if (test == NFT_CMP_GTE || test == NFT_CMP_LT) range.second.assign(value.size(), '\xff');
    rule.conditions.push_back({std::move(operand),
                               {std::move(range)},
                               test == NFT_CMP_NEQ || test == NFT_CMP_GT || test == NFT_CMP_LT});
  }

  void look_up(const Attributes& data) {
    SetLookup lookup{
        data.text(NFTA_LOOKUP_SET), {}, (number_in(data, NFTA_LOOKUP_FLAGS) & NFT_LOOKUP_F_INV) != 0};
    for (uint32_t word = word_of(data, NFTA_LOOKUP_SREG); auto entry = operands_.extract(word);) {
      word += (lookup.key.emplace_back(std::move(entry.mapped())).size + 3) / 4;
    }
    if (data.bytes(NFTA_LOOKUP_DREG).empty()) {
      rule.lookups.push_back(std::move(lookup));
    } else if (const uint32_t word = word_of(data, NFTA_LOOKUP_DREG); word == 0) {
      rule.map = std::move(lookup);
    } else {
      data_map_ = {word, std::move(lookup)};
    }
  }

  void translate(const Attributes& data) {
    const bool is_dnat = number_in(data, NFTA_NAT_TYPE) == NFT_NAT_DNAT;
    rule.verdict.kind = is_dnat ? Verdict::Kind::dnat : Verdict::Kind::snat;
    const uint32_t address = word_of(data, NFTA_NAT_REG_ADDR_MIN);
    const uint32_t port = word_of(data, NFTA_NAT_REG_PROTO_MIN);
    if (!is_dnat || address == 0 || address != word_of(data, NFTA_NAT_REG_ADDR_MAX)) return;
    if (constants_.contains(port)) rule.new_port = be16toh(read_as<uint16_t>(bytes_of(constants_[port])));
    if (data_map_.first == address) {
      rule.map = std::move(data_map_.second);
      rule.map_gives_port = port != 0 && rule.new_port == 0;
    } else if (constants_.contains(address)) {
      rule.new_address = Address::from_bytes(bytes_of(constants_[address]));
    }
  }

  bool ipv6_;
  bool is_arp_;
  std::map<uint32_t, Operand> operands_;
  std::map<uint32_t, Value> constants_;
  std::pair<uint32_t, SetLookup> data_map_;
};

}  // namespace

ParsedRule parse_nft_rule(const Attributes& rule, uint8_t family) {
  RuleParser parser(family);
  rule.nested(NFTA_RULE_EXPRESSIONS).for_each([&](uint16_t, ByteSpan bytes) {
    const Attributes expression(bytes);
    parser.add(expression.text(NFTA_EXPR_NAME), expression.nested(NFTA_EXPR_DATA));
  });
  parser.rule.number = be64toh(rule.number<uint64_t>(NFTA_RULE_HANDLE).value_or(0));
  parser.rule.add_comment(comment_in(rule.bytes(NFTA_RULE_USERDATA)));
  return std::move(parser.rule);
}

std::optional<BaseChain> parse_nft_base_chain(const Attributes& chain, uint8_t family) {
  const auto hook = chain.nested(NFTA_CHAIN_HOOK).number<uint32_t>(NFTA_HOOK_HOOKNUM);
  if (!hook) return std::nullopt;
  // ARP has only two hooks, and numbers of its own for them.
  const NetfilterHook of_arp = *hook == 0 ? NetfilterHook::input : NetfilterHook::output;
  return BaseChain{{Engine::nft, family, chain.text(NFTA_CHAIN_TABLE)},
                   chain.text(NFTA_CHAIN_NAME),
                   family == kFamilyArp ? of_arp : static_cast<NetfilterHook>(be32toh(*hook)),
                   chain.text(NFTA_CHAIN_TYPE) == "nat",
                   !chain.bytes(NFTA_CHAIN_POLICY).empty() && number_in(chain, NFTA_CHAIN_POLICY) == NF_DROP};
}

SetElement parse_nft_element(const Attributes& element) {
  return {.key = data_in(element, NFTA_SET_ELEM_KEY),
          .key_end = data_in(element, NFTA_SET_ELEM_KEY_END),
          .ends_interval = (number_in(element, NFTA_SET_ELEM_FLAGS) & NFT_SET_ELEM_INTERVAL_END) != 0,
          .verdict = verdict_in(element.nested(NFTA_SET_ELEM_DATA)),
          .data = data_in(element, NFTA_SET_ELEM_DATA),
          .comment = std::string(comment_in(element.bytes(NFTA_SET_ELEM_USERDATA)))};
}

}  // namespace dnstrace
