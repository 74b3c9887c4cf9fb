#include "model/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/text.h"

namespace dnstrace {

Address Address::from_bytes(std::span<const uint8_t> bytes) {
  constexpr std::array<uint8_t, 12> kMapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (bytes.size() == 16 && std::equal(kMapped.begin(), kMapped.end(), bytes.begin())) bytes = bytes.last(4);
  Address address;
  if (bytes.size() != 4 && bytes.size() != 16) return address;
  address.ipv6_ = bytes.size() == 16;
  std::memcpy(address.words_.data(), bytes.data(), bytes.size());
  return address;
}

std::optional<Address> Address::parse(std::string_view text) {
  // inet_pton() would stop there, and take what came before for the whole.
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const bool ipv6 = text.find(':') != std::string_view::npos;
  if (ipv6 && text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::array<uint8_t, 16> bytes{};
  if (inet_pton(ipv6 ? AF_INET6 : AF_INET, std::string(text).c_str(), bytes.data()) != 1) return std::nullopt;
  return from_bytes(std::span(bytes).first(ipv6 ? 16 : 4));
}

bool Address::is_ipv6_loopback() const {
  return words_[0] == 0 && std::memcmp(words_.data(), &in6addr_loopback, sizeof(in6addr_loopback)) == 0;
}

bool Address::is_link_local() const {
  return ipv6_ ? bytes()[0] == 0xfe && (bytes()[1] & 0xc0) == 0x80 : bytes()[0] == 169 && bytes()[1] == 254;
}

unsigned Address::shared_bits(const Address& other) const {
  unsigned bits = 0;
  for (size_t i = 0; ipv6_ == other.ipv6_ && i < bytes().size() && bits == i * 8; i++) {
    bits += std::countl_zero(static_cast<uint8_t>(bytes()[i] ^ other.bytes()[i]));
  }
  return bits;
}

std::string Address::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (ipv6_) return inet_ntop(AF_INET6, words_.data(), text.data(), text.size());
  // inet_ntop() takes the slow way through printf, and every failure prints several.
  char* end = text.data();
  for (const uint8_t byte : bytes()) {
    end = std::to_chars(end, end + 3, byte).ptr;
    *end++ = '.';
  }
  return {text.data(), end - 1};
}

std::optional<Prefix> Prefix::parse(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  const auto address = Address::parse(text.substr(0, slash));
  const auto length = parse_number<uint8_t>(text.substr(slash + 1));
  if (!address || !length || *length > address->bytes().size() * 8) return std::nullopt;
  return Prefix{*address, *length};
}

bool Prefix::contains(const Address& other) const {
  return other.is_ipv6() == address.is_ipv6() && address.shared_bits(other) >= length;
}

std::string Prefix::to_string() const {
  return fmt::format("{}/{}", address.to_string(), length);
}

std::optional<Endpoint> Endpoint::parse(std::string_view text) {
  if (const auto address = Address::parse(text)) return Endpoint{*address, 0};
  // dig and dnsmasq write ADDRESS#PORT.
  const size_t mark = contains(text, "#") ? text.rfind('#') : text.rfind(':');
  if (mark == std::string_view::npos) return std::nullopt;
  const std::string_view host = text.substr(0, mark);
  const auto address = Address::parse(host);
  const auto port = parse_number<uint16_t>(text.substr(mark + 1));
  const bool is_ambiguous = text[mark] == ':' && contains(host, ":") && !host.starts_with('[');
  if (!address || !port || *port == 0 || is_ambiguous) return std::nullopt;
  return Endpoint{*address, *port};
}

std::string Endpoint::to_string() const {
  return address.is_ipv6() ? fmt::format("[{}]:{}", address.to_string(), port)
                           : fmt::format("{}:{}", address.to_string(), port);
}

}  // namespace dnstrace
