// A thin, owning layer over libmnl.
#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <memory>
#include <span>

#include "kernel/netns.h"

struct mnl_socket;
struct nlattr;
struct nlmsghdr;

namespace dnstrace {

using ByteSpan = std::span<const uint8_t>;

// The start of `bytes` as a T, padded with zeros if they are too few.
template <typename T>
T read_as(ByteSpan bytes) {
  T value{};
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(sizeof(T), bytes.size()));
  return value;
}

// A run of attributes. A missing attribute reads as empty.
class Attributes {
 public:
  explicit Attributes(ByteSpan bytes) : bytes_(bytes) {}

  void for_each(const std::function<void(uint16_t type, ByteSpan value)>& visit) const;
  ByteSpan bytes(uint16_t type) const;
  Attributes nested(uint16_t type) const { return Attributes(bytes(type)); }
  std::string text(uint16_t type) const;
  template <typename T>
  std::optional<T> number(uint16_t type) const {
    const ByteSpan value = bytes(type);
    return value.size() == sizeof(T) ? std::optional(read_as<T>(value)) : std::nullopt;
  }

 private:
  ByteSpan bytes_;
};

struct NetlinkMessage {
  uint16_t type = 0;
  ByteSpan payload;

  template <typename Header>
  Header header() const {
    return read_as<Header>(payload);
  }
  template <typename Header>
  Attributes attributes() const {
    return Attributes(payload.subspan(std::min(payload.size(), (sizeof(Header) + 3) & ~size_t{3})));
  }
};

class NetlinkRequest {
 public:
  template <typename Header>
  NetlinkRequest(uint16_t type, uint16_t flags, const Header& header) {
    start(type, flags, &header, sizeof(header));
  }

  NetlinkRequest& put(uint16_t type, uint32_t value);
  NetlinkRequest& put(uint16_t type, const std::string& text);
  NetlinkRequest& put(uint16_t type, ByteSpan bytes);
  NetlinkRequest& nest(uint16_t type, const std::function<void()>& fill);
  nlmsghdr* message() { return reinterpret_cast<nlmsghdr*>(buffer_.data()); }

 private:
  void start(uint16_t type, uint16_t flags, const void* header, size_t size);

  alignas(8) std::array<char, 1024> buffer_{};
};

class Netlink {
 public:
  using Handler = std::function<void(const NetlinkMessage&)>;

  // `groups` is a mask of notifications to receive. The socket keeps the namespace alive.
  static Result<Netlink> open(const Netns& netns, int protocol, uint32_t groups = 0);

  // Sends a request, and passes each message of the answer to the handler.
  Status ask(NetlinkRequest& request, const Handler& handler = {});
  // Passes on the notifications that are waiting. Returns false if some were lost.
  bool read_notifications(const Handler& handler);

 private:
  Netlink();

  std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket_;
  uint32_t sequence_ = 0;
};

}  // namespace dnstrace
