// Netfilter's rules, in terms that fit nftables, iptables-nft and iptables-legacy alike.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "model/address.h"

namespace dnstrace {

using NetnsId = uint32_t;  // the namespace's inode number; zero if unknown

enum class Engine : uint8_t { nft, legacy };
enum class NetfilterHook : uint8_t { prerouting, input, forward, output, postrouting };
enum class Conntrack : uint8_t { none, established, related, fresh, established_reply, related_reply };

// NFPROTO_*
constexpr uint8_t kFamilyInet = 1;
constexpr uint8_t kFamilyIpv4 = 2;
constexpr uint8_t kFamilyArp = 3;
constexpr uint8_t kFamilyIpv6 = 10;

struct Table {
  Engine engine = Engine::nft;
  uint8_t family = kFamilyIpv4;
  std::string name;

  bool operator<(const Table& other) const {
    return std::tie(engine, family, name) < std::tie(other.engine, other.family, other.name);
  }
};

struct Rule {
  std::string chain;
  std::optional<int64_t> number;  // an nft handle or a legacy rule's position; none for a chain's policy
  std::string comment;
  bool changes_source = false;
  bool checks_reverse_path = false;
  std::string jumps_to;
  bool matches_invalid = false;  // it is there for the packets that conntrack finds invalid
  uint16_t local_port = 0;       // to which it redirects, in its own namespace
  bool is_tproxy = false;        // it hands the packet to that port's socket, or else drops it
  std::optional<std::pair<uint16_t, uint16_t>> queues;  // the first and the last of its NFQUEUEs
};

// A way through a table that the kernel was seen to take, to a drop or a translation.
struct RulePath {
  NetnsId netns = 0;
  Table table;
  NetfilterHook hook = NetfilterHook::prerouting;  // for legacy, which shows nothing more
  std::vector<std::string> chains;                 // the base chain, and then each one that was jumped to
  bool by_rule = false;
  uint64_t rule_handle = 0;
  bool policy_drops = false;
  bool guessed_layout = false;  // the names are not to be trusted until the ruleset confirms them
  std::optional<Rule> rule;     // looked up at once, before it can be rewritten
};

// A packet to try on the rules. What is absent may be anything.
struct RuleQuery {
  NetfilterHook hook = NetfilterHook::prerouting;
  bool ipv6 = false;
  std::optional<Table> table;  // or else every table of both engines, of the one kind below
  bool nat = false;
  std::optional<Address> src;
  std::optional<Address> dst;
  std::optional<Protocol> protocol;
  std::optional<uint16_t> src_port;
  std::optional<uint16_t> dst_port;
  std::optional<std::string> in_device;
  std::optional<std::string> out_device;
  std::optional<uint32_t> mark;
  Conntrack conntrack = Conntrack::none;
  bool untracked = false;        // conntrack leaves such packets alone
  bool with_diversions = false;  // also find the rules that queue it, or keep it from conntrack
  std::string chain;             // of `table`, to start there instead of at the hook
  uint8_t arp_operation = 0;     // if it is ARP over Ethernet; `src` and `dst` are then its sender and target
};

// A rule that may decide such a packet.
struct RuleMatch {
  enum class Action : uint8_t { drop, reject, dnat, snat, queue, notrack };

  Action action = Action::drop;
  Table table;
  Rule rule;
  std::vector<std::string> chains;      // from the base chain down
  std::vector<std::string> comments;    // of the rules and map elements on the way
  std::optional<Address> destination;   // if one of those named the destination address
  std::optional<Endpoint> translation;  // the port is zero if it stays
  bool certain = false;                 // nothing unknown about the packet could keep it from this rule
  // Legacy only: whether it has ever matched, and whether it has since just before the time asked about.
  std::optional<bool> has_counted;
  std::optional<bool> counted_lately;
};

struct RuleWalk {
  std::vector<RuleMatch> matches;
  bool whole = true;               // every chain on the way was read, and none changed meanwhile
  bool current = true;             // and no older copy stood in for a large one
  Time oldest_copy = Time::max();  // when the oldest that stood in for anything was read
};

}  // namespace dnstrace
