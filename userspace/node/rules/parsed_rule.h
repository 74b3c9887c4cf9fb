// A rule of either engine, as far as it is understood.
#pragma once

#include "kernel/netlink.h"
#include "model/event.h"

namespace dnstrace {

// Bytes as they stand in a packet or in an nft register.
using Value = std::string;

inline Value value_of(ByteSpan bytes) {
  return {bytes.begin(), bytes.end()};
}

inline ByteSpan bytes_of(const Value& value) {
  return {reinterpret_cast<const uint8_t*>(value.data()), value.size()};
}

template <typename T>
Value raw_value(const T& object) {
  return {reinterpret_cast<const char*>(&object), sizeof(object)};
}

inline Value port_value(uint16_t port) {
  return {static_cast<char>(port >> 8), static_cast<char>(port)};
}

enum class Field : uint8_t {
  unknown,
  family,
  src,
  dst,
  protocol,
  src_port,
  dst_port,
  in_device,
  out_device,
  mark,
  arp_header,  // its first eight bytes
  conntrack
};

// `size` bytes of a field, under a mask if there is one.
struct Operand {
  Field field = Field::unknown;
  size_t size = 0;
  Value mask;
  size_t offset = 0;
};

struct Condition {
  Operand operand;
  std::vector<std::pair<Value, Value>> ranges;
  bool inverted = false;
};

struct SetLookup {
  std::string set;
  std::vector<Operand> key;  // each is padded to four bytes
  bool inverted = false;
};

struct Verdict {
  enum class Kind : uint8_t {
    next,
    accept,
    drop,
    reject,
    dnat,
    snat,
    queue,
    notrack,
    jump,
    go_to,
    leave_chain
  };

  Kind kind = Kind::next;
  std::string chain;
};

struct ParsedRule {
  std::optional<int64_t> number;
  std::string comment;
  std::vector<Condition> conditions;
  std::vector<SetLookup> lookups;
  bool has_other_conditions = false;
  bool checks_reverse_path = false;
  Verdict verdict;
  // Gives the verdict or, for DNAT, the translation.
  std::optional<SetLookup> map;
  std::optional<Address> new_address;
  uint16_t new_port = 0;
  bool map_gives_port = false;
  uint16_t local_port = 0;
  bool is_tproxy = false;
  std::optional<std::pair<uint16_t, uint16_t>> queues;
  std::optional<uint64_t> packets;
  std::optional<uint64_t> packets_before;

  bool matches_invalid() const;
  Rule in_chain(const std::string& chain) const;
  void queue_to(uint16_t first, uint16_t count) {
    verdict.kind = Verdict::Kind::queue;
    queues = {first, first + std::max<uint16_t>(count, 1) - 1};
  }
  void add_comment(std::string_view text) {
    if (!text.empty()) comment.append(comment.empty() ? "" : "; ").append(text);
  }
};

struct SetElement {
  Value key;
  Value key_end;  // of a range of concatenated fields
  bool ends_interval = false;
  Verdict verdict;
  Value data;
  std::string comment;
};

struct BaseChain {
  Table table;
  std::string name;
  NetfilterHook hook = NetfilterHook::prerouting;
  bool nat = false;
  bool policy_drops = false;
};

// Where a walk gets its rules. Null means that they could not be read.
class RuleSource {
 public:
  template <typename T>
  using List = std::shared_ptr<const std::vector<T>>;

  virtual ~RuleSource() = default;
  virtual List<ParsedRule> chain(const Table& table, const std::string& name) = 0;
  virtual List<SetElement> set(const Table& table, const std::string& name) = 0;
};

}  // namespace dnstrace
