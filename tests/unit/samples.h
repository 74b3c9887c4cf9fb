// Addresses and DNS messages for tests.
#pragma once

#include <vector>

#include "model/event.h"

namespace dnstrace {

inline Address ip(std::string_view text) {
  return Address::parse(text).value();
}
inline Endpoint endpoint(std::string_view text) {
  return Endpoint::parse(text).value();
}

inline std::vector<uint8_t> dns_query(uint16_t id, std::string_view name = "web.shop", uint8_t type = 1) {
  std::vector<uint8_t> bytes{
      static_cast<uint8_t>(id >> 8), static_cast<uint8_t>(id), 1, 0, 0, 1, 0, 0, 0, 0, 0, 0};
  for (const std::string_view label : split(name, ".")) {
    bytes.push_back(label.size());
    bytes.insert(bytes.end(), label.begin(), label.end());
  }
  bytes.insert(bytes.end(), {0, 0, type, 0, 1});
  return bytes;
}

inline std::vector<uint8_t> dns_reply(uint16_t id, uint8_t rcode = 0, std::string_view name = "web.shop",
                                      uint8_t type = 1) {
  std::vector<uint8_t> bytes = dns_query(id, name, type);
  bytes[2] |= 0x80;
  bytes[3] = rcode;
  return bytes;
}

// As sent over TCP.
inline std::vector<uint8_t> framed(std::vector<uint8_t> message) {
  const size_t size = message.size();
  message.insert(message.begin(), {static_cast<uint8_t>(size >> 8), static_cast<uint8_t>(size)});
  return message;
}

}  // namespace dnstrace
