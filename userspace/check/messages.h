// Builds queries and decodes whole answers, with c-ares.
#pragma once

#include "base/result.h"
#include "model/dns_message.h"

namespace dnstrace {

struct Answer {
  uint8_t rcode = 0;
  bool truncated = false;
  std::vector<Address> addresses;
};

bool is_valid_name(const std::string& name);
// For the names that a user gives.
Status check_names(const std::vector<std::string>& names);
// For an address of one family.
Result<std::vector<uint8_t>> build_query(const std::string& name, bool ipv6, uint16_t id);
// Removes the first message from what a TCP connection has given, if all of it is there.
std::optional<std::vector<uint8_t>> take_message(std::vector<uint8_t>& stream);
bool is_reply_to(Bytes reply, uint16_t id);
// Nothing if it is malformed.
std::optional<Answer> decode_answer(Bytes reply, bool ipv6);

}  // namespace dnstrace
