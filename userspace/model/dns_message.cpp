#include "model/dns_message.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <utility>

namespace dnstrace {
namespace {

constexpr size_t kHeaderSize = 12;
constexpr size_t kLongestLabel = 63;
constexpr size_t kLongestName = 255;

uint16_t read_u16(Bytes bytes, size_t offset) {
  return bytes[offset] << 8 | bytes[offset + 1];
}

constexpr auto kIsPlain = [] {
  std::array<bool, 256> plain{};
  for (size_t byte = '!'; byte <= '~'; byte++) plain[byte] = byte != '.' && byte != '\\';
  return plain;
}();

void write_with_escapes(Bytes labels, std::string& name) {
  name.clear();
  for (size_t offset = 0; offset < labels.size(); offset += labels[offset] + 1) {
    if (offset != 0) name += '.';
    for (const uint8_t byte : labels.subspan(offset + 1, labels[offset])) {
      if (byte == '.' || byte == '\\') name += '\\';
      name += byte <= ' ' || byte >= 0x7f ? fmt::format("\\{:03}", byte)
                                          : std::string(1, static_cast<char>(byte));
    }
  }
}

// The first name in a message has nothing before it to point to, so a compression pointer is an error.
bool read_question(Bytes bytes, DnsQuestion& question) {
  size_t end = 0;
  bool is_plain = true;
  while (end < bytes.size() && bytes[end] != 0) {
    const size_t size = bytes[end++];
    if (size > kLongestLabel || end + size > bytes.size() || end + size >= kLongestName) return false;
    for (const uint8_t byte : bytes.subspan(end, size)) is_plain &= kIsPlain[byte];
    end += size;
  }
  if (end + 5 > bytes.size()) return false;
  question.type = read_u16(bytes, end + 1);
  std::string& name = question.name;
  if (end == 0) {
    name.assign(1, '.');
  } else if (is_plain) {
    name.assign(reinterpret_cast<const char*>(bytes.data()) + 1, end - 1);
    for (size_t dot = bytes[0]; dot < name.size(); dot += bytes[dot + 1] + 1) name[dot] = '.';
  } else {
    write_with_escapes(bytes.first(end), name);
  }
  return true;
}

}  // namespace

bool DnsQuestion::same_as(const DnsQuestion& other) const {
  return type == other.type && (name == other.name || strcasecmp(name.c_str(), other.name.c_str()) == 0);
}

bool DnsMessage::read(Bytes bytes) {
  if (bytes.size() < kHeaderSize) return false;
  id = read_u16(bytes, 0);
  is_reply = (bytes[2] & 0x80) != 0;
  truncated = (bytes[2] & 0x02) != 0;
  rcode = bytes[3] & 0x0f;
  if (read_u16(bytes, 4) != 1 ||
      !read_question(bytes.subspan(kHeaderSize), question ? *question : question.emplace()))
    question.reset();
  return is_reply || question;
}

std::optional<DnsMessage> DnsMessage::parse(Bytes bytes) {
  DnsMessage message;
  return message.read(bytes) ? std::optional(std::move(message)) : std::nullopt;
}

std::string dns_type_name(uint16_t type) {
  constexpr std::array<std::pair<uint16_t, std::string_view>, 27> kNames{{
      {1, "A"},      {2, "NS"},    {5, "CNAME"},  {6, "SOA"},    {10, "NULL"},  {12, "PTR"},
      {13, "HINFO"}, {15, "MX"},   {16, "TXT"},   {28, "AAAA"},  {33, "SRV"},   {35, "NAPTR"},
      {39, "DNAME"}, {43, "DS"},   {44, "SSHFP"}, {46, "RRSIG"}, {47, "NSEC"},  {48, "DNSKEY"},
      {50, "NSEC3"}, {52, "TLSA"}, {64, "SVCB"},  {65, "HTTPS"}, {251, "IXFR"}, {252, "AXFR"},
      {255, "ANY"},  {256, "URI"}, {257, "CAA"},
  }};
  for (const auto& [number, name] : kNames) {
    if (number == type) return std::string(name);
  }
  return fmt::format("TYPE{}", type);
}

std::string dns_rcode_name(uint8_t rcode) {
  constexpr std::array<std::string_view, 11> kNames{"NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN",
                                                    "NOTIMP",  "REFUSED", "YXDOMAIN", "YXRRSET",
                                                    "NXRRSET", "NOTAUTH", "NOTZONE"};
  return rcode < kNames.size() ? std::string(kNames[rcode]) : fmt::format("RCODE{}", rcode);
}

}  // namespace dnstrace
