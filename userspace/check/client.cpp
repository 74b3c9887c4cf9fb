#include "check/client.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "base/lists.h"
#include "check/messages.h"
#include "model/dns_answers.h"

namespace dnstrace {
namespace {

constexpr size_t kLargestMessage = 65535;
// Lets the tracer reach its own verdict before the socket closes.
constexpr Duration kMargin = 150ms;
constexpr Duration kHeadStart = 200ms;
constexpr int kPollMilliseconds = 20;

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

SocketAddress socket_address(const Endpoint& endpoint, uint32_t scope) {
  SocketAddress address{.v6 = {AF_INET6, htons(endpoint.port), 0, {}, scope}};
  const bool ipv6 = endpoint.address.is_ipv6();
  if (!ipv6) address.v4 = {AF_INET, htons(endpoint.port)};
  const Bytes bytes = endpoint.address.bytes();
  std::memcpy(ipv6 ? static_cast<void*>(&address.v6.sin6_addr) : &address.v4.sin_addr, bytes.data(),
              bytes.size());
  return address;
}

Endpoint local_end_of(int fd) {
  SocketAddress address{.v6 = {}};
  socklen_t size = sizeof(address);
  getsockname(fd, &address.any, &size);
  if (address.any.sa_family == AF_INET6)
    return {Address::from_bytes(address.v6.sin6_addr.s6_addr), ntohs(address.v6.sin6_port)};
  return {Address(address.v4.sin_addr.s_addr, 0, false), ntohs(address.v4.sin_port)};
}

}  // namespace

Result<Client> Client::open(const Check& check, const Netns& netns) {
  const auto visit = NetnsVisit::enter(netns);
  if (!visit) return visit.error();
  const bool ipv6 = check.target.endpoint.address.is_ipv6();
  const int type = check.protocol == Protocol::udp ? SOCK_DGRAM : SOCK_STREAM;
  UniqueFd fd(socket(ipv6 ? AF_INET6 : AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // Bound now, so that the tracer can tell its exchanges by the port.
  const SocketAddress anywhere = socket_address({Address(0, 0, ipv6)}, 0);
  if (!fd || bind(fd.get(), &anywhere.any, sizeof(anywhere)) != 0)
    return system_error("cannot make a socket", errno);
  const uint16_t port = local_end_of(fd.get()).port;
  const uint32_t scope =
      check.scope.empty() ? 0
                          : parse_number<uint32_t>(check.scope).value_or(if_nametoindex(check.scope.c_str()));
  return Client(check, std::move(fd), port, scope);
}

void Client::start(Time now) {
  started_ = true;
  const Endpoint& target = check_->target.endpoint;
  Journey& journey = attempt_.journey;
  journey = {.kind = check_->is_query()                   ? Kind::dns
                     : check_->role == Check::Role::probe ? Kind::probe
                                                          : Kind::connection,
             .protocol = check_->protocol,
             .start = now,
             .client_netns = check_->netns,
             .process = {static_cast<uint32_t>(getpid()), ShortName::of(program_invocation_short_name)},
             .name_must_exist = check_->name_must_exist};
  const SocketAddress address = socket_address(target, scope_);
  const int error = connect(socket_.get(), &address.any, sizeof(address)) == 0 ? 0 : errno;
  journey.asked = {{local_end_of(socket_.get()).address, port_}, target};
  journey.connecting = error == EINPROGRESS;
  if (error != 0 && !journey.connecting) return fail_to_send(error, now);
  if (!journey.connecting) send_query(now);
}

pollfd Client::wanted() const {
  return {started_ && !done_ ? socket_.get() : -1,
          static_cast<short>(attempt_.journey.connecting ? POLLOUT : POLLIN), 0};
}

void Client::fail_to_send(int error, Time now) {
  // Netfilter's refusal and an ICMP error come from a packet that did exist.
  if (error == EPERM || error == ECONNREFUSED || error == ECONNRESET || error == EPIPE)
    return finish(Attempt::End::refused, now, error);
  Journey& journey = attempt_.journey;
  journey.failed_call = {SocketEvent::Action::connect_failed,
                         now,
                         check_->netns,
                         Leg::request,
                         true,
                         check_->protocol,
                         journey.asked,
                         journey.process,
                         error};
  finish(Attempt::End::not_sent, now, error);
}

void Client::send_query(Time now) {
  if (!check_->is_query()) return finish(Attempt::End::answered, now);
  Journey& journey = attempt_.journey;
  if (journey.dns.id) journey.start = now;
  const auto id = static_cast<uint16_t>(std::random_device()());
  auto query = build_query(check_->names.at(name_), asks_for_ipv6(), id);
  if (!query) return fail_to_send(EINVAL, now);
  journey.dns = {DnsMessage::parse(*query).value_or(DnsMessage()).question, id};
  if (check_->protocol == Protocol::tcp)
    query->insert(query->begin(),
                  {static_cast<uint8_t>(query->size() >> 8), static_cast<uint8_t>(query->size())});
  if (send(socket_.get(), query->data(), query->size(), MSG_NOSIGNAL) < 0) fail_to_send(errno, now);
}

void Client::advance(Time now) {
  if (!attempt_.journey.connecting) return receive(now);
  int error = 0;
  socklen_t size = sizeof(error);
  getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return finish(Attempt::End::refused, now, error);
  attempt_.journey.connecting = false;
  send_query(now);
}

void Client::receive(Time now) {
  std::vector<uint8_t> bytes(kLargestMessage);
  const ssize_t size = recv(socket_.get(), bytes.data(), bytes.size(), 0);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (check_->protocol == Protocol::udp)
    return size < 0 ? finish(Attempt::End::refused, now, errno) : take_reply(Bytes(bytes).first(size), now);
  if (size <= 0)
    return finish(stream_.empty() && !saw_garbage_ ? Attempt::End::closed : Attempt::End::garbled, now);
  stream_.insert(stream_.end(), bytes.begin(), bytes.begin() + size);
  while (!done_) {
    const auto reply = take_message(stream_);
    if (!reply) return;
    take_reply(*reply, now);
  }
}

void Client::take_reply(Bytes reply, Time now) {
  DnsDetails& dns = attempt_.journey.dns;
  // The right answer may still follow.
  saw_garbage_ = !is_reply_to(reply, dns.id.value_or(0));
  if (saw_garbage_) return;
  const auto answer = decode_answer(reply, asks_for_ipv6());
  if (!answer) return finish(Attempt::End::garbled, now);
  const bool is_empty = answer->rcode == 0 && !answer->truncated && answer->addresses.empty();
  other_family_ = is_empty && check_->name_must_exist && !other_family_;
  if (other_family_) return send_query(now);
  if ((is_empty || answer->rcode == kNameError) && ++name_ < check_->names.size()) return send_query(now);
  attempt_.journey.lacks_address = is_empty;
  dns.rcode = answer->rcode;
  dns.truncated = answer->truncated;
  keep_reply(reply, dns.reply);
  attempt_.addresses = answer->addresses;
  finish(Attempt::End::answered, now);
}

void Client::give_up(Time now) {
  finish(saw_garbage_ ? Attempt::End::garbled : Attempt::End::timed_out, now);
}

void Client::finish(Attempt::End end, Time now, int error) {
  done_ = true;
  socket_ = {};
  attempt_.end = end;
  attempt_.error = error;
  attempt_.journey.end = now;
  if (end == Attempt::End::answered) attempt_.journey.answered_at = now;
}

void run_clients(std::vector<Client>& clients, Duration timeout, const std::stop_token& stop) {
  const Time started = monotonic_now();
  const auto is_open = [](const Client& client) { return !client.is_done(); };
  const auto is_first = [](const Client& client) { return client.check().role == Check::Role::server; };
  std::vector<pollfd> sockets(clients.size());
  while (any_of(clients, is_open) && !stop.stop_requested()) {
    // Direct queries would warm the way for those that a pod really sends.
    const bool others_wait =
        monotonic_now() - started < kHeadStart &&
        any_of(clients, [&](const Client& each) { return is_first(each) && is_open(each); });
    for (size_t i = 0; i < clients.size(); i++) {
      if (!clients[i].has_started() &&
          (is_first(clients[i]) || clients[i].check().role == Check::Role::dependency || !others_wait))
        clients[i].start(monotonic_now());
      sockets[i] = clients[i].wanted();
    }
    poll(sockets.data(), sockets.size(), kPollMilliseconds);
    const Time now = monotonic_now();
    for (size_t i = 0; i < clients.size(); i++) {
      if (sockets[i].fd < 0) continue;
      if (sockets[i].revents != 0) clients[i].advance(now);
      const Time deadline =
          std::min(clients[i].attempt().journey.start, started + timeout) + timeout + kMargin;
      if (is_open(clients[i]) && now > deadline) clients[i].give_up(now);
    }
  }
}

}  // namespace dnstrace
