#include "kernel/netlink.h"

#include <libmnl/libmnl.h>

#include <cerrno>

#include "base/text.h"

namespace dnstrace {
namespace {

using Buffer = std::array<char, 32768>;

ByteSpan span_of(const void* start, size_t size) {
  return {static_cast<const uint8_t*>(start), size};
}

template <typename Visit>
void for_each_message(const Buffer& buffer, ssize_t size, Visit visit) {
  int left = static_cast<int>(size);
  for (const auto* message = reinterpret_cast<const nlmsghdr*>(buffer.data()); mnl_nlmsg_ok(message, left);
       message = mnl_nlmsg_next(message, &left)) {
    visit(*message, NetlinkMessage{message->nlmsg_type, span_of(mnl_nlmsg_get_payload(message),
                                                                mnl_nlmsg_get_payload_len(message))});
  }
}

}  // namespace

void Attributes::for_each(const std::function<void(uint16_t, ByteSpan)>& visit) const {
  if (bytes_.empty()) return;
  const uint8_t* end = bytes_.data() + bytes_.size();
  for (const auto* attribute = reinterpret_cast<const nlattr*>(bytes_.data());
       mnl_attr_ok(attribute, static_cast<int>(end - reinterpret_cast<const uint8_t*>(attribute)));
       attribute = mnl_attr_next(attribute)) {
    visit(mnl_attr_get_type(attribute),
          span_of(mnl_attr_get_payload(attribute), mnl_attr_get_payload_len(attribute)));
  }
}

ByteSpan Attributes::bytes(uint16_t type) const {
  ByteSpan found;
  for_each([&](uint16_t candidate, ByteSpan value) {
    if (candidate == type) found = value;
  });
  return found;
}

std::string Attributes::text(uint16_t type) const {
  const ByteSpan value = bytes(type);
  return std::string(bounded_string(reinterpret_cast<const char*>(value.data()), value.size()));
}

void NetlinkRequest::start(uint16_t type, uint16_t flags, const void* header, size_t size) {
  nlmsghdr* started = mnl_nlmsg_put_header(buffer_.data());
  started->nlmsg_type = type;
  // Every answer then has an end: a dump has its own, and anything else the acknowledgement.
  started->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
  std::memcpy(mnl_nlmsg_put_extra_header(started, size), header, size);
}

NetlinkRequest& NetlinkRequest::put(uint16_t type, uint32_t value) {
  mnl_attr_put_u32_check(message(), buffer_.size(), type, value);
  return *this;
}

NetlinkRequest& NetlinkRequest::put(uint16_t type, const std::string& text) {
  mnl_attr_put_strz_check(message(), buffer_.size(), type, text.c_str());
  return *this;
}

NetlinkRequest& NetlinkRequest::put(uint16_t type, ByteSpan bytes) {
  mnl_attr_put_check(message(), buffer_.size(), type, bytes.size(), bytes.data());
  return *this;
}

NetlinkRequest& NetlinkRequest::nest(uint16_t type, const std::function<void()>& fill) {
  if (nlattr* start = mnl_attr_nest_start_check(message(), buffer_.size(), type)) {
    fill();
    mnl_attr_nest_end(message(), start);
  }
  return *this;
}

Netlink::Netlink() : socket_(nullptr, mnl_socket_close) {}

Result<Netlink> Netlink::open(const Netns& netns, int protocol, uint32_t groups) {
  const auto visit = NetnsVisit::enter(netns);
  if (!visit) return visit.error();
  Netlink netlink;
  netlink.socket_.reset(mnl_socket_open2(protocol, SOCK_CLOEXEC));
  if (!netlink.socket_ || mnl_socket_bind(netlink.socket_.get(), groups, MNL_SOCKET_AUTOPID) != 0) {
    return system_error("cannot open a netlink socket", errno);
  }
  // The kernel answers before send() returns, so this only guards against an answer with no end.
  const timeval patience{5, 0};
  setsockopt(mnl_socket_get_fd(netlink.socket_.get()), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  return netlink;
}

Status Netlink::ask(NetlinkRequest& request, const Handler& handler) {
  nlmsghdr* sent = request.message();
  sent->nlmsg_seq = ++sequence_;
  if (mnl_socket_sendto(socket_.get(), sent, sent->nlmsg_len) < 0) return system_error("netlink", errno);

  alignas(8) Buffer buffer;
  std::optional<int> error;
  bool interrupted = false;
  while (!error) {
    const ssize_t size = mnl_socket_recvfrom(socket_.get(), buffer.data(), buffer.size());
    if (size < 0 && errno != EINTR) return system_error("netlink", errno);
    for_each_message(buffer, size, [&](const nlmsghdr& header, const NetlinkMessage& message) {
      if (header.nlmsg_seq != sequence_) return;
      interrupted |= (header.nlmsg_flags & NLM_F_DUMP_INTR) != 0;
      if (message.type == NLMSG_DONE || message.type == NLMSG_ERROR) {
        error = -message.header<int>();
      } else if (handler) {
        handler(message);
      }
    });
  }
  if (*error > 0) return system_error("netlink", *error);
  return interrupted ? Status(Error{"netlink: the list changed while it was read", EINTR}) : Status();
}

bool Netlink::read_notifications(const Handler& handler) {
  alignas(8) Buffer buffer;
  bool complete = true;
  while (true) {
    const ssize_t size = recv(mnl_socket_get_fd(socket_.get()), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && errno != ENOBUFS) return complete;
    complete &= size >= 0;
    for_each_message(buffer, size, [&](const nlmsghdr&, const NetlinkMessage& message) { handler(message); });
  }
}

}  // namespace dnstrace
