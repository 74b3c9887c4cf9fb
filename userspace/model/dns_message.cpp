#include "model/dns_message.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>

namespace dnstrace {
namespace {

constexpr size_t kHeaderSize = 12;
constexpr size_t kLongestLabel = 63;
constexpr size_t kLongestName = 255;

uint16_t read_u16(Bytes bytes, size_t offset) {
  return bytes[offset] << 8 | bytes[offset + 1];
}

void append_label(std::string& name, Bytes label) {
  if (!name.empty()) name += '.';
  const auto is_plain = [](uint8_t byte) { return byte > ' ' && byte < 0x7f && byte != '.' && byte != '\\'; };
  if (std::all_of(label.begin(), label.end(), is_plain)) {
    name.append(reinterpret_cast<const char*>(label.data()), label.size());
    return;
  }
  for (const uint8_t byte : label) {
    if (byte <= ' ' || byte >= 0x7f) {
      name += fmt::format("\\{:03}", byte);
      continue;
    }
    if (byte == '.' || byte == '\\') name += '\\';
    name += static_cast<char>(byte);
  }
}

// The first name in a message has nothing before it to point to, so a compression pointer is an error.
std::optional<DnsQuestion> parse_question(Bytes bytes) {
  DnsQuestion question;
  question.name.reserve(std::min(bytes.size(), kLongestName));
  size_t offset = 0;
  while (offset < bytes.size() && bytes[offset] != 0) {
    const size_t size = bytes[offset++];
    if (size > kLongestLabel || offset + size > bytes.size() || offset + size >= kLongestName)
      return std::nullopt;
    append_label(question.name, bytes.subspan(offset, size));
    offset += size;
  }
  if (offset + 5 > bytes.size()) return std::nullopt;
  if (question.name.empty()) question.name.push_back('.');
  question.type = read_u16(bytes, offset + 1);
  return question;
}

}  // namespace

bool DnsQuestion::same_as(const DnsQuestion& other) const {
  return type == other.type && (name == other.name || strcasecmp(name.c_str(), other.name.c_str()) == 0);
}

std::optional<DnsMessage> DnsMessage::parse(Bytes bytes) {
  if (bytes.size() < kHeaderSize) return std::nullopt;
  DnsMessage message;
  message.id = read_u16(bytes, 0);
  message.is_reply = (bytes[2] & 0x80) != 0;
  message.truncated = (bytes[2] & 0x02) != 0;
  message.rcode = bytes[3] & 0x0f;
  if (read_u16(bytes, 4) == 1) message.question = parse_question(bytes.subspan(kHeaderSize));
  if (!message.is_reply && !message.question) return std::nullopt;
  return message;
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
