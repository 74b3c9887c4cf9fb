// The records in a reply's answer section.
#pragma once

#include <vector>

#include "model/dns_message.h"

namespace dnstrace {

struct DnsRecord {
  std::string name;
  uint16_t type = 0;
  uint32_t ttl = 0;
  std::string data;  // as in a zone file; empty for a type that is not decoded
};

// What answers_in() needs of a reply's first bytes.
void keep_reply(Bytes reply, std::string& kept);
// Those that lie whole within the bytes.
std::vector<DnsRecord> answers_in(std::string_view reply);

}  // namespace dnstrace
