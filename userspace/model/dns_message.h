// The header and first question of a DNS message, which is all that the kernel side captures.
#pragma once

#include <optional>
#include <string>
#include <tuple>

#include "model/event.h"

namespace dnstrace {

constexpr uint16_t kDnsPort = 53;
constexpr uint8_t kNameError = 3;  // NXDOMAIN

struct DnsQuestion {
  std::string name;  // in zone-file form, without the last dot; odd bytes are escaped as \DDD
  uint16_t type = 0;

  // Servers may change the case of a name.
  bool same_as(const DnsQuestion& other) const;
  auto members() { return std::tie(name, type); }
  uint64_t hash() const { return std::hash<std::string>()(name) * 31 + type; }
};

struct DnsMessage {
  // A header, the longest name, a type and a class.
  static constexpr size_t kMostBytesNeeded = 12 + 255 + 4;

  uint16_t id = 0;
  bool is_reply = false;
  uint8_t rcode = 0;
  bool truncated = false;
  std::optional<DnsQuestion> question;

  // Nothing for bytes that are not DNS. A reply may lack a question; a query may not.
  static std::optional<DnsMessage> parse(Bytes bytes);
  // The same in place, which needs no new memory.
  bool read(Bytes bytes);
};

// FORMERR, SERVFAIL, NOTIMP and REFUSED: the server did not say whether the name exists.
inline bool is_server_error(uint8_t rcode) {
  return rcode == 1 || rcode == 2 || rcode == 4 || rcode == 5;
}

std::string dns_type_name(uint16_t type);
std::string dns_rcode_name(uint8_t rcode);

}  // namespace dnstrace
