// IP addresses, and what is built from them.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace dnstrace {

class Address {
 public:
  Address() = default;
  // The 16 bytes in network order; IPv4 fills the first four and leaves the rest zero.
  Address(uint64_t first, uint64_t second, bool ipv6) : words_{first, second}, ipv6_(ipv6) {}
  // From 4 or 16 bytes. An IPv4-mapped address becomes IPv4.
  static Address from_bytes(std::span<const uint8_t> bytes);
  static std::optional<Address> parse(std::string_view text);

  // For one that is IPv4 already. The four bytes are in network order.
  void set_ipv4(uint32_t bytes) { words_[0] = bytes; }

  bool is_ipv6() const { return ipv6_; }
  bool is_unspecified() const { return (words_[0] | words_[1]) == 0; }
  bool is_loopback() const { return ipv6_ ? is_ipv6_loopback() : bytes()[0] == 127; }
  bool is_link_local() const;
  // Whether it names its owner beyond its own link.
  bool reaches_others() const { return !is_loopback() && !is_link_local(); }
  // How many leading bits the two share; zero across families.
  unsigned shared_bits(const Address& other) const;
  std::span<const uint8_t> bytes() const {
    return {reinterpret_cast<const uint8_t*>(words_.data()), ipv6_ ? 16U : 4U};
  }
  uint64_t hash() const { return words_[0] * 0x9e3779b97f4a7c15 + words_[1]; }
  std::string to_string() const;

  bool operator==(const Address& other) const {
    return words_[0] == other.words_[0] && words_[1] == other.words_[1] && ipv6_ == other.ipv6_;
  }
  auto operator<=>(const Address&) const = default;

 private:
  bool is_ipv6_loopback() const;

  std::array<uint64_t, 2> words_{};
  bool ipv6_ = false;
};

struct Prefix {
  Address address;
  uint8_t length = 0;

  static std::optional<Prefix> parse(std::string_view text);
  bool contains(const Address& other) const;
  bool is_host() const { return length == address.bytes().size() * 8; }
  bool operator==(const Prefix&) const = default;
  std::string to_string() const;
};

struct Endpoint {
  Address address;
  uint16_t port = 0;

  // "10.0.0.1", "10.0.0.1:80", "10.0.0.1#80", "fd00::1", "[fd00::1]" or "[fd00::1]:80". The port is zero if
  // the text has none.
  static std::optional<Endpoint> parse(std::string_view text);
  // Like equality, but a zero port stands for any.
  bool covers(const Endpoint& other) const {
    return address == other.address && (!port || port == other.port);
  }
  std::string to_string() const;
  bool operator==(const Endpoint&) const = default;
  auto operator<=>(const Endpoint&) const = default;
};

enum class Protocol : uint8_t { tcp = 6, udp = 17 };

inline std::string_view name_of(Protocol protocol) {
  return protocol == Protocol::tcp ? "tcp" : "udp";
}

struct Tuple {
  Endpoint src;
  Endpoint dst;

  Tuple reversed() const { return {dst, src}; }
  bool operator==(const Tuple&) const = default;
};

}  // namespace dnstrace
