#include "node/legacy_tables.h"

// The C library's network headers must precede the kernel's.
#include <net/if.h>
#include <netinet/in.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <map>
#include <set>

#include "kernel/netlink.h"

namespace dnstrace {
namespace {

constexpr int kDropVerdict = -NF_DROP - 1;
constexpr size_t kExtensionHeaderSize = 32;  // a size, a name and a revision

struct Entry {
  LegacyDrop drop;
  std::string target;  // empty for a verdict or a jump
  int verdict = 0;     // from zero up, the offset to jump to
  std::string starts_chain;
};

struct Table {
  ipt_getinfo info{};
  std::map<uint32_t, Entry> entries;  // by offset
};

std::string text_in(ByteSpan bytes, size_t size) {
  return std::string(
      bounded_string(reinterpret_cast<const char*>(bytes.data()), std::min(size, bytes.size())));
}

std::string extension_name(ByteSpan extension) {
  return text_in(extension.subspan(2), XT_EXTENSION_MAXNAMELEN);
}

template <typename RawAddress>
std::optional<Prefix> prefix_of(const RawAddress& address, const RawAddress& mask, bool inverted) {
  const ByteSpan mask_bytes(reinterpret_cast<const uint8_t*>(&mask), sizeof(mask));
  uint8_t length = 0;
  for (const uint8_t byte : mask_bytes) {
    length += std::countl_one(byte);
    if (byte != 0xff) break;
  }
  if (inverted || length == 0) return std::nullopt;
  return Prefix{Address::from_bytes({reinterpret_cast<const uint8_t*>(&address), sizeof(address)}), length};
}

void read_matches(ByteSpan matches, LegacyDrop& drop) {
  std::vector<std::string> comments;
  while (matches.size() >= kExtensionHeaderSize) {
    const size_t size = std::clamp<size_t>(read_as<uint16_t>(matches), kExtensionHeaderSize, matches.size());
    const std::string name = extension_name(matches);
    const ByteSpan data = matches.subspan(kExtensionHeaderSize, size - kExtensionHeaderSize);
    if (name == "comment") comments.push_back(text_in(data, data.size()));
    if (name == "udp" || name == "tcp") {
      // The two begin alike, and share the meaning of their inversion bits.
      const auto ports = read_as<xt_udp>(data);
      const uint8_t inverted = name == "udp" ? ports.invflags : read_as<xt_tcp>(data).invflags;
      if ((inverted & XT_UDP_INV_SRCPT) == 0) drop.src_ports = {ports.spts[0], ports.spts[1]};
      if ((inverted & XT_UDP_INV_DSTPT) == 0) drop.dst_ports = {ports.dpts[0], ports.dpts[1]};
    }
    matches = matches.subspan(size);
  }
  drop.comment = join(comments, "; ");
}

// `Match` is ipt_ip or ip6t_ip6, with which an entry begins.
template <typename Match, size_t kEntrySize>
std::map<uint32_t, Entry> parse_entries(ByteSpan blob) {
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
    Entry& entry = entries[offset];
    entry.drop.packets = read_as<xt_counters>(bytes.subspan(kEntrySize - sizeof(xt_counters))).pcnt;
    entry.drop.src = prefix_of(match.src, match.smsk, (match.invflags & IPT_INV_SRCIP) != 0);
    entry.drop.dst = prefix_of(match.dst, match.dmsk, (match.invflags & IPT_INV_DSTIP) != 0);
    if (match.proto != 0 && (match.invflags & XT_INV_PROTO) == 0) entry.drop.protocol = match.proto;
    read_matches(bytes.subspan(kEntrySize, tail.target_offset - kEntrySize), entry.drop);

    const ByteSpan target = bytes.subspan(tail.target_offset, tail.next_offset - tail.target_offset);
    const ByteSpan data = target.subspan(kExtensionHeaderSize);
    entry.target = extension_name(target);
    entry.verdict = entry.target.empty() ? read_as<int>(data) : -NF_ACCEPT - 1;
    // A chain that the user made begins with this marker, which holds its name.
    if (entry.target == XT_ERROR_TARGET) entry.starts_chain = text_in(data, XT_FUNCTION_MAXNAMELEN);
    offset += tail.next_offset;
  }
  return entries;
}

Result<Table> read_table(bool ipv6, const std::string& name) {
  // Asking for a table that is not there would create it.
  const auto names =
      read_file(ipv6 ? "/proc/thread-self/net/ip6_tables_names" : "/proc/thread-self/net/ip_tables_names");
  if (!names) return names.error();
  const auto known = split(*names, "\n");
  if (std::find(known.begin(), known.end(), name) == known.end()) return Error{"no legacy table " + name};

  // The two families share the numbers and layouts of these requests.
  const UniqueFd fd(socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const int level = ipv6 ? int{IPPROTO_IPV6} : int{IPPROTO_IP};
  Table table;
  name.copy(table.info.name, sizeof(table.info.name) - 1);
  socklen_t size = sizeof(table.info);
  if (getsockopt(fd.get(), level, IPT_SO_GET_INFO, &table.info, &size) != 0) return system_error(name, errno);

  std::vector<uint8_t> buffer(sizeof(ipt_get_entries) + table.info.size);
  std::memcpy(buffer.data(), table.info.name, sizeof(table.info.name));
  std::memcpy(buffer.data() + offsetof(ipt_get_entries, size), &table.info.size, sizeof(table.info.size));
  size = buffer.size();
  if (getsockopt(fd.get(), level, IPT_SO_GET_ENTRIES, buffer.data(), &size) != 0)
    return system_error(name, errno);
  const ByteSpan blob = ByteSpan(buffer).subspan(sizeof(ipt_get_entries));
  table.entries = ipv6 ? parse_entries<ip6t_ip6, sizeof(ip6t_entry)>(blob)
                       : parse_entries<ipt_ip, sizeof(ipt_entry)>(blob);
  return table;
}

std::vector<LegacyDrop> reachable_drops(const Table& table, uint8_t hook) {
  const uint32_t start = table.info.hook_entry[hook];
  const uint32_t policy = table.info.underflow[hook];
  std::vector<LegacyDrop> drops;
  std::vector<std::pair<uint32_t, std::string>> chains{{start, std::string(legacy_chain_of(hook))}};
  std::set<uint32_t> visited{start};
  while (!chains.empty()) {
    const auto [offset, chain] = chains.back();
    chains.pop_back();
    uint32_t number = 0;
    for (auto at = table.entries.find(offset); at != table.entries.end() && at->second.starts_chain.empty();
         ++at) {
      const Entry& entry = at->second;
      number++;
      if (entry.verdict == kDropVerdict || entry.target == "REJECT") {
        LegacyDrop& drop = drops.emplace_back(entry.drop);
        drop.chain = chain;
        if (at->first != policy) drop.number = number;
      }
      if (at->first == policy) break;
      const auto jump = entry.verdict > 0 ? table.entries.find(entry.verdict) : table.entries.end();
      if (jump == table.entries.end() || jump == table.entries.begin()) continue;
      // A rule without a target "jumps" to the next rule, which starts no chain.
      const std::string& name = std::prev(jump)->second.starts_chain;
      if (!name.empty() && visited.insert(jump->first).second) chains.emplace_back(jump->first, name);
    }
  }
  return drops;
}

}  // namespace

Result<std::vector<LegacyDrop>> read_legacy_drops(const Netns& netns, const FilterVerdict& verdict) {
  const auto visit = NetnsVisit::enter(netns);
  if (!visit) return visit.error();
  const auto table = read_table(verdict.family == NFPROTO_IPV6, verdict.table);
  if (!table) return table.error();
  if (verdict.hook >= NF_INET_NUMHOOKS || (table->info.valid_hooks >> verdict.hook & 1) == 0) {
    return Error{"legacy table " + verdict.table + " has no such hook"};
  }
  return reachable_drops(*table, verdict.hook);
}

}  // namespace dnstrace
