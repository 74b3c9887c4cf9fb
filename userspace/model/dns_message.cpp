#include "model/dns_message.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace dnstrace {
namespace {

constexpr size_t kHeaderSize = 12;
constexpr size_t kLongestLabel = 63;
constexpr size_t kLongestName = 255;

uint16_t read_u16(Bytes bytes, size_t offset) {
  return bytes[offset] << 8 | bytes[offset + 1];
}

// `name` is `labels` with dots in place of their lengths. Every packet pays for this, so it takes sixteen
// bytes at a time. A label of 46 bytes seems to hold a dot, which only costs time.
bool may_need_escapes(Bytes labels, std::string_view name) {
  using Block = uint8_t __attribute__((vector_size(16)));
  const auto is_odd = [](auto raw, auto shown) {
    return (raw == '.') | (shown == '\\') | (shown <= ' ') | (shown > '~');
  };
  if (name.size() < sizeof(Block)) {
    return !std::equal(name.begin(), name.end(), labels.begin(),
                       [&](uint8_t shown, uint8_t raw) { return !is_odd(raw, shown); });
  }
  const auto odd_in_block = [&](size_t start) {
    Block raw;
    Block shown;
    std::memcpy(&raw, &labels[start], sizeof(Block));
    std::memcpy(&shown, &name[start], sizeof(Block));
    return is_odd(raw, shown);
  };
  auto odd = odd_in_block(name.size() - sizeof(Block));
  for (size_t start = 0; start + sizeof(Block) < name.size(); start += sizeof(Block))
    odd |= odd_in_block(start);
  const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(odd);
  return (low | high) != 0;
}

[[gnu::noinline]] void write_with_escapes(Bytes labels, std::string& name) {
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
  while (end < bytes.size() && bytes[end] != 0) {
    if (bytes[end] > kLongestLabel) return false;
    end += bytes[end] + 1;
  }
  if (end >= kLongestName || end + 5 > bytes.size()) return false;
  question.type = read_u16(bytes, end + 1);
  std::string& name = question.name;
  if (end == 0) {
    name.assign(1, '.');
    return true;
  }
  name.clear();
  name.append(reinterpret_cast<const char*>(bytes.data()) + 1, end - 1);
  char* const letters = name.data();
  for (size_t dot = bytes[0] + 1; dot < end; dot += bytes[dot] + 1) letters[dot - 1] = '.';
  if (may_need_escapes(bytes.subspan(1), name)) write_with_escapes(bytes.first(end), name);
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
