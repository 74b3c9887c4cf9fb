#include "node/rules/legacy_tables.h"

// The C library's network headers must precede the kernel's.
#include <net/if.h>
#include <netinet/in.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

#include <cerrno>

#include "base/lists.h"
#include "model/names.h"
#include "node/rules/xtables.h"

namespace dnstrace {
namespace {

constexpr size_t kExtensionHeaderSize = 32;  // a size, a name and a revision

struct Entry {
  ParsedRule rule;
  int jump_offset = -1;
  std::string starts_chain;
};

std::string text_in(ByteSpan bytes, size_t size) {
  return std::string(
      bounded_string(reinterpret_cast<const char*>(bytes.data()), std::min(size, bytes.size())));
}

Extension extension_in(ByteSpan bytes) {
  return {text_in(bytes.subspan(2), XT_EXTENSION_MAXNAMELEN), bytes[kExtensionHeaderSize - 1],
          bytes.subspan(kExtensionHeaderSize)};
}

void add_masked(Field field, Value value, const Value& mask, bool inverted, ParsedRule& rule) {
  if (mask.find_first_not_of('\0') == Value::npos && !inverted) return;
  for (size_t i = 0; i < value.size(); i++) value[i] &= mask[i];
  rule.conditions.push_back({{field, value.size(), mask}, {{value, value}}, inverted});
}

// `Match` is ipt_ip or ip6t_ip6, with which an entry begins. They share their inversion bits.
template <typename Match>
void add_header_conditions(const Match& match, ParsedRule& rule) {
  const auto inverts = [&](int bit) { return (match.invflags & bit) != 0; };
  add_masked(Field::dst, raw_value(match.dst), raw_value(match.dmsk), inverts(IPT_INV_DSTIP), rule);
  add_masked(Field::src, raw_value(match.src), raw_value(match.smsk), inverts(IPT_INV_SRCIP), rule);
  add_masked(Field::in_device, raw_value(match.iniface), raw_value(match.iniface_mask),
             inverts(IPT_INV_VIA_IN), rule);
  add_masked(Field::out_device, raw_value(match.outiface), raw_value(match.outiface_mask),
             inverts(IPT_INV_VIA_OUT), rule);
  if (match.proto != 0)
    add_masked(Field::protocol, {static_cast<char>(match.proto)}, "\xff", inverts(XT_INV_PROTO), rule);
}

void add_verdict(int verdict, bool is_goto, Entry& entry) {
  using enum Verdict::Kind;
  Verdict::Kind& kind = entry.rule.verdict.kind;
  if (verdict >= 0) {
    kind = is_goto ? go_to : jump;
    entry.jump_offset = verdict;
  } else if (verdict == XT_RETURN) {
    kind = leave_chain;
  } else {
    kind = verdict == -NF_DROP - 1 ? drop : accept;
  }
}

// By offset.
template <typename Match, size_t kEntrySize>
std::map<uint32_t, Entry> parse_entries(ByteSpan blob) {
  constexpr bool kIpv6 = std::is_same_v<Match, ip6t_ip6>;
  struct Tail {
    uint32_t unused;
    uint16_t target_offset;
    uint16_t next_offset;
  };
  std::map<uint32_t, Entry> entries;
  for (uint32_t offset = 0; offset + kEntrySize <= blob.size();) {
    const ByteSpan bytes = blob.subspan(offset);
    const auto match = read_as<Match>(bytes);
    const auto tail = read_as<Tail>(bytes.subspan(sizeof(Match)));
    if (tail.target_offset < kEntrySize || tail.next_offset > bytes.size() ||
        tail.target_offset + kExtensionHeaderSize > tail.next_offset) {
      break;
    }
    Entry& entry = entries.emplace_hint(entries.end(), offset, Entry())->second;
    entry.rule.packets = read_as<xt_counters>(bytes.subspan(kEntrySize - sizeof(xt_counters))).pcnt;
    add_header_conditions(match, entry.rule);
    entry.rule.has_other_conditions = !kIpv6 && (match.flags & IPT_F_FRAG) != 0;
    for (ByteSpan rest = bytes.subspan(kEntrySize, tail.target_offset - kEntrySize);
         rest.size() >= kExtensionHeaderSize;) {
      const size_t size = std::clamp<size_t>(read_as<uint16_t>(rest), kExtensionHeaderSize, rest.size());
      add_match(extension_in(rest.first(size)), entry.rule);
      rest = rest.subspan(size);
    }

    const Extension target =
        extension_in(bytes.subspan(tail.target_offset, tail.next_offset - tail.target_offset));
    if (target.name.empty())
      add_verdict(read_as<int>(target.data), (match.flags & (kIpv6 ? IP6T_F_GOTO : IPT_F_GOTO)) != 0, entry);
    // A chain that the user made begins with this marker, which holds its name.
    if (target.name == XT_ERROR_TARGET) entry.starts_chain = text_in(target.data, XT_FUNCTION_MAXNAMELEN);
    add_target(target, kIpv6, entry.rule);
    offset += tail.next_offset;
  }
  return entries;
}

LegacyChains split_into_chains(std::map<uint32_t, Entry> entries, const ipt_getinfo& info) {
  LegacyChains chains;
  std::vector<ParsedRule>* chain = nullptr;
  for (auto& [offset, entry] : entries) {
    bool is_policy = false;
    for (uint8_t hook = 0; hook < NF_INET_NUMHOOKS; hook++) {
      if ((info.valid_hooks >> hook & 1) == 0) continue;
      if (info.hook_entry[hook] == offset)
        chain = &chains[std::string(name_of(static_cast<NetfilterHook>(hook)))];
      is_policy |= info.underflow[hook] == offset;
    }
    if (!entry.starts_chain.empty()) chain = &chains[entry.starts_chain];
    if (!entry.starts_chain.empty() || chain == nullptr) continue;
    if (entry.jump_offset >= 0) {
      const auto target = entries.find(entry.jump_offset);
      if (target != entries.end() && target != entries.begin())
        entry.rule.verdict.chain = std::prev(target)->second.starts_chain;
      // A rule without a target "jumps" to the next rule, which starts no chain.
      if (entry.rule.verdict.chain.empty()) entry.rule.verdict = {};
    }
    if (!is_policy) entry.rule.number = chain->size() + 1;
    chain->push_back(std::move(entry.rule));
  }
  return chains;
}

// These two run inside the namespace. Asking for a table that is not there would create it.
std::vector<Table> tables_here() {
  std::vector<Table> tables;
  for (const auto& [family, file] :
       {std::pair{kFamilyIpv4, "ip_tables_names"}, {kFamilyIpv6, "ip6_tables_names"}}) {
    const auto names = read_file(std::string("/proc/thread-self/net/") + file);
    if (!names) continue;
    for (const std::string_view name : split(*names, "\n"))
      tables.push_back({Engine::legacy, family, std::string(name)});
  }
  return tables;
}

// The two families share the numbers and layouts of these requests, which begin with the table's name.
Status ask(const Table& table, int option, void* request, socklen_t size) {
  const bool ipv6 = table.family == kFamilyIpv6;
  const UniqueFd fd(socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  table.name.copy(static_cast<char*>(request), XT_TABLE_MAXNAMELEN - 1);
  if (getsockopt(fd.get(), ipv6 ? int{IPPROTO_IPV6} : int{IPPROTO_IP}, option, request, &size) != 0)
    return system_error(table.name, errno);
  return {};
}

}  // namespace

LegacyChains parse_legacy_table(uint8_t family, const ipt_getinfo& info, ByteSpan entries) {
  return split_into_chains(family == kFamilyIpv6 ? parse_entries<ip6t_ip6, sizeof(ip6t_entry)>(entries)
                                                 : parse_entries<ipt_ip, sizeof(ipt_entry)>(entries),
                           info);
}

std::vector<Table> legacy_tables(const Netns& netns) {
  const auto visit = NetnsVisit::enter(netns);
  return visit ? tables_here() : std::vector<Table>();
}

std::map<Table, uint32_t> legacy_table_sizes(const Netns& netns) {
  std::map<Table, uint32_t> sizes;
  const auto visit = NetnsVisit::enter(netns);
  if (!visit) return sizes;
  for (const Table& table : tables_here()) {
    if (ipt_getinfo info{}; ask(table, IPT_SO_GET_INFO, &info, sizeof(info))) sizes[table] = info.size;
  }
  return sizes;
}

Result<LegacyChains> read_legacy_table(const Netns& netns, const Table& table) {
  const auto visit = NetnsVisit::enter(netns);
  if (!visit) return visit.error();
  if (!any_of(tables_here(),
              [&](const Table& known) { return known.family == table.family && known.name == table.name; })) {
    return Error{"no legacy table " + table.name};
  }
  // The kernel refuses if the table is replaced between the two requests.
  constexpr int kAttempts = 3;
  for (int attempt = 1;; attempt++) {
    ipt_getinfo info{};
    if (const Status status = ask(table, IPT_SO_GET_INFO, &info, sizeof(info)); !status)
      return status.error();
    std::vector<uint8_t> buffer(sizeof(ipt_get_entries) + info.size);
    std::memcpy(buffer.data() + offsetof(ipt_get_entries, size), &info.size, sizeof(info.size));
    const Status status = ask(table, IPT_SO_GET_ENTRIES, buffer.data(), buffer.size());
    if (!status && (status.error().code != EAGAIN || attempt == kAttempts)) return status.error();
    if (status)
      return parse_legacy_table(table.family, info, ByteSpan(buffer).subspan(sizeof(ipt_get_entries)));
  }
}

}  // namespace dnstrace
