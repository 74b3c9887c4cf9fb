#include "node/rules/walk.h"

#include <algorithm>
#include <utility>

#include "base/lists.h"

namespace dnstrace {
namespace {

constexpr size_t kDeepest = 17;  // as in the kernel
constexpr size_t kMostSteps = 1000000;
constexpr size_t kMostMatches = 8192;

// In this order, so that "and" is the minimum.
enum class Fit : uint8_t { no, maybe, yes };

Fit inverse(Fit fit) {
  return fit == Fit::maybe ? fit : fit == Fit::yes ? Fit::no : Fit::yes;
}

using Packet = std::array<std::optional<Value>, static_cast<size_t>(Field::conntrack) + 1>;

Packet packet_of(const RuleQuery& query) {
  constexpr std::array<uint32_t, 6> kStateBits{0, 2, 4, 8, 2, 4};
  Packet packet;
  const auto set = [&](Field field, const auto& given, auto encode) {
    if (given) packet[static_cast<size_t>(field)] = encode(*given);
  };
  const auto address = [](const Address& each) { return value_of(each.bytes()); };
  const auto name = [](const std::string& each) { return raw_value(ShortName::of(each)); };
  set(Field::family, std::optional(query.ipv6 ? kFamilyIpv6 : kFamilyIpv4), raw_value<uint8_t>);
  set(Field::src, query.src, address);
  set(Field::dst, query.dst, address);
  set(Field::protocol, query.protocol, raw_value<Protocol>);
  set(Field::src_port, query.src_port, port_value);
  set(Field::dst_port, query.dst_port, port_value);
  set(Field::in_device, query.in_device, name);
  set(Field::out_device, query.out_device, name);
  set(Field::mark, query.mark, raw_value<uint32_t>);
  if (query.arp_operation != 0)
    packet[static_cast<size_t>(Field::arp_header)] =
        Value{0, 1, 8, 0, 6, 4, 0, static_cast<char>(query.arp_operation)};
  constexpr uint32_t kUntrackedBit = 64;
  const uint32_t state = query.untracked ? kUntrackedBit : kStateBits[static_cast<size_t>(query.conntrack)];
  set(Field::conntrack, state != 0 ? std::optional(state) : std::nullopt, raw_value<uint32_t>);
  return packet;
}

class Walker {
 public:
  Walker(RuleSource& source, const Table& table, const RuleQuery& query, RuleWalk& walk)
      : source_(source),
        query_(query),
        packet_(packet_of(query)),
        walk_(walk),
        way_{.table = table, .certain = true} {}

  // Returns whether the packet is sure to be decided in there.
  bool enter(const std::string& chain) {
    const auto rules = way_.chains.size() < kDeepest ? source_.chain(way_.table, chain) : nullptr;
    walk_.whole &= rules != nullptr;
    may_have_escaped_ |= !rules;
    if (!rules) return false;
    way_.chains.push_back(chain);
    Flow flow = Flow::goes_on;
    bool may_have_left = false;
    for (auto rule = rules->begin(); rule != rules->end() && flow == Flow::goes_on; ++rule) {
      if (++steps_ > kMostSteps || walk_.matches.size() >= kMostMatches) {
        walk_.whole = false;
        break;
      }
      const Fit fit = fit_of(*rule);
      if (fit == Fit::no) continue;
      const bool was_certain = std::exchange(way_.certain, way_.certain && fit == Fit::yes);
      const Flow taken = take(*rule);
      way_.certain = was_certain;
      may_have_escaped_ |= fit == Fit::maybe && taken == Flow::returns;
      if (fit == Fit::yes) flow = taken;
      may_have_left |= taken == Flow::returns;
    }
    way_.chains.pop_back();
    return flow == Flow::decided && !may_have_left;
  }

  // For a packet that may reach the end of this base chain.
  void drop_by_policy(const std::string& chain) {
    way_.chains = {chain};
    apply({}, {Verdict::Kind::drop}, std::nullopt);
  }

 private:
  enum class Flow : uint8_t { goes_on, returns, decided };

  std::optional<Value> read(const Operand& operand) const {
    const std::optional<Value>& whole = packet_[static_cast<size_t>(operand.field)];
    if (!whole || operand.offset + operand.size > whole->size()) return std::nullopt;
    Value value = whole->substr(operand.offset, operand.size);
    for (size_t i = 0; i < std::min(value.size(), operand.mask.size()); i++) value[i] &= operand.mask[i];
    return value;
  }

  Fit fit_of(const Condition& condition) const {
    const std::optional<Value> value = read(condition.operand);
    if (!value) return Fit::maybe;
    const bool inside = any_of(
        condition.ranges, [&](const auto& range) { return range.first <= *value && *value <= range.second; });
    return inside != condition.inverted ? Fit::yes : Fit::no;
  }

  // Calls `visit` for each element that the packet may select.
  template <typename Visit>
  Fit select(const SetLookup& lookup, Visit visit) {
    const auto elements = source_.set(way_.table, lookup.set);
    walk_.whole &= elements != nullptr;
    if (!elements) return Fit::maybe;
    std::vector<std::optional<Value>> values;
    values.reserve(lookup.key.size());
    for (const Operand& operand : lookup.key) values.push_back(read(operand));
    const bool all_known = !values.empty() && !holds(values, std::nullopt);
    if (any_of(*elements, [](const SetElement& element) { return element.ends_interval; })) {
      if (all_known) return select_interval(*elements, *values[0], visit);
      values.clear();
    }

    Fit fit = Fit::no;
    for (const SetElement& element : *elements) {
      bool fits = !element.ends_interval;
      for (size_t i = 0, offset = 0; fits && i < values.size();
           offset += (lookup.key[i++].size + 3) & ~size_t{3}) {
        if (!values[i] || offset + values[i]->size() > element.key.size()) continue;
        const Value& end = element.key_end.size() == element.key.size() ? element.key_end : element.key;
        fits = element.key.compare(offset, values[i]->size(), *values[i]) <= 0 &&
               end.compare(offset, values[i]->size(), *values[i]) >= 0;
      }
      if (!fits) continue;
      fit = all_known ? Fit::yes : Fit::maybe;
      visit(element);
    }
    return fit;
  }

  // Such a set holds only the starts and ends of its intervals.
  template <typename Visit>
  static Fit select_interval(const std::vector<SetElement>& elements, const Value& value, Visit visit) {
    const SetElement* nearest = nullptr;
    for (const SetElement& element : elements) {
      const auto order = [](const SetElement& each) {
        return std::pair(std::string_view(each.key), !each.ends_interval);
      };
      if (element.key <= value && (nearest == nullptr || order(element) > order(*nearest)))
        nearest = &element;
    }
    if (nearest == nullptr || nearest->ends_interval) return Fit::no;
    visit(*nearest);
    return Fit::yes;
  }

  Fit fit_of(const ParsedRule& rule) {
    if (rule.verdict.kind == Verdict::Kind::next && !rule.map) return Fit::no;
    Fit fit = rule.has_other_conditions ? Fit::maybe : Fit::yes;
    for (const Condition& condition : rule.conditions) {
      fit = std::min(fit, fit_of(condition));
      if (fit == Fit::no) return fit;
    }
    for (const SetLookup& lookup : rule.lookups) {
      const Fit found = select(lookup, [](const SetElement&) {});
      fit = std::min(fit, lookup.inverted ? inverse(found) : found);
    }
    return fit;
  }

  size_t address_size() const { return query_.ipv6 ? 16 : 4; }

  void note_destination(const SetLookup& lookup, const SetElement& element) {
    size_t offset = 0;
    for (const Operand& operand : lookup.key) {
      if (operand.field == Field::dst && element.key_end.empty() &&
          offset + address_size() <= element.key.size()) {
        way_.destination = Address::from_bytes(bytes_of(element.key).subspan(offset, address_size()));
      }
      offset += (operand.size + 3) & ~size_t{3};
    }
  }

  void note_destination(const Condition& condition) {
    if (condition.operand.field != Field::dst || condition.inverted || condition.ranges.size() != 1) return;
    const auto& [low, high] = condition.ranges[0];
    if (low == high && low.size() == address_size() &&
        condition.operand.mask.find_first_not_of('\xff') == Value::npos) {
      way_.destination = Address::from_bytes(bytes_of(low));
    }
  }

  Flow take(const ParsedRule& rule) {
    const std::optional<Address> destination = way_.destination;
    way_.comments.push_back(rule.comment);
    for (const Condition& condition : rule.conditions) note_destination(condition);
    std::optional<Flow> flow;
    if (!rule.map) {
      flow =
          apply(rule, rule.verdict,
                rule.new_address ? std::optional(Endpoint{*rule.new_address, rule.new_port}) : std::nullopt);
    } else {
      way_.certain &= !any_of(rule.map->key, [&](const Operand& operand) { return !read(operand); });
      const Fit fit = select(*rule.map, [&](const SetElement& element) {
        way_.comments.push_back(element.comment);
        note_destination(*rule.map, element);
        flow = rule.verdict.kind == Verdict::Kind::dnat
                   ? apply(rule, rule.verdict, translation_in(element, rule))
                   : apply(rule, element.verdict, std::nullopt);
        way_.comments.pop_back();
      });
      may_have_escaped_ |= fit == Fit::maybe && flow;
      if (fit != Fit::yes) flow.reset();
    }
    way_.comments.pop_back();
    way_.destination = destination;
    return flow.value_or(Flow::goes_on);
  }

  std::optional<Endpoint> translation_in(const SetElement& element, const ParsedRule& rule) const {
    const ByteSpan data = bytes_of(element.data);
    const size_t size = address_size();
    if (data.size() < size + (rule.map_gives_port ? 2 : 0)) return std::nullopt;
    const uint16_t port = rule.map_gives_port ? data[size] << 8 | data[size + 1] : rule.new_port;
    return Endpoint{Address::from_bytes(data.first(size)), port};
  }

  Flow apply(const ParsedRule& rule, const Verdict& verdict, const std::optional<Endpoint>& translation) {
    using enum Verdict::Kind;
    if (verdict.kind == next) return Flow::goes_on;
    if (verdict.kind == leave_chain) return Flow::returns;
    if (verdict.kind == jump) return enter(verdict.chain) ? Flow::decided : Flow::goes_on;
    if (verdict.kind == go_to) return enter(verdict.chain) ? Flow::decided : Flow::returns;
    const bool diverts = verdict.kind == queue || verdict.kind == notrack;
    if (verdict.kind != accept && (!diverts || query_.with_diversions))
      add_match(rule, verdict.kind, translation);
    // What a queue's reader accepts goes on to the next base chain.
    may_have_escaped_ |= verdict.kind == accept || verdict.kind == queue;
    return verdict.kind == notrack ? Flow::goes_on : Flow::decided;
  }

  void add_match(const ParsedRule& rule, Verdict::Kind kind, const std::optional<Endpoint>& translation) {
    using enum Verdict::Kind;
    using Action = RuleMatch::Action;
    RuleMatch& match = walk_.matches.emplace_back(way_);
    match.action = kind == drop      ? Action::drop
                   : kind == reject  ? Action::reject
                   : kind == dnat    ? Action::dnat
                   : kind == queue   ? Action::queue
                   : kind == notrack ? Action::notrack
                                     : Action::snat;
    match.rule = rule.in_chain(way_.chains.back());
    match.certain &= !may_have_escaped_;
    match.translation = translation;
    std::erase(match.comments, "");
    if (rule.packets) match.has_counted = *rule.packets > 0;
    if (rule.packets && rule.packets_before)
      match.counted_lately = *rule.packets != *rule.packets_before && *rule.packets > 0;
  }

  RuleSource& source_;
  const RuleQuery& query_;
  Packet packet_;
  RuleWalk& walk_;
  RuleMatch way_;
  bool may_have_escaped_ = false;  // by a rule that accepts or returns
  size_t steps_ = 0;
};

}  // namespace

void walk_chain(RuleSource& source, const Table& table, const std::string& chain, const RuleQuery& query,
                RuleWalk& walk, bool policy_drops) {
  Walker walker(source, table, query, walk);
  if (!walker.enter(chain) && policy_drops) walker.drop_by_policy(chain);
}

}  // namespace dnstrace
