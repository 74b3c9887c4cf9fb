// Carries out one check, on a socket of its own inside the check's namespace.
#pragma once

#include <poll.h>

#include <stop_token>

#include "base/file.h"
#include "diagnose/untraced.h"
#include "kernel/netns.h"
#include "model/check.h"

namespace dnstrace {

class Client {
 public:
  // Makes its socket, and sends nothing. `check` must outlive it.
  static Result<Client> open(const Check& check, const Netns& netns);

  const Check& check() const { return *check_; }
  uint16_t port() const { return port_; }
  void start(Time now);
  bool has_started() const { return started_; }
  bool is_done() const { return done_; }
  pollfd wanted() const;
  // For when the socket is ready.
  void advance(Time now);
  void give_up(Time now);
  // The last one, which decides the check.
  const Attempt& attempt() const { return attempt_; }

 private:
  Client(const Check& check, UniqueFd socket, uint16_t port, uint32_t scope)
      : check_(&check), socket_(std::move(socket)), port_(port), scope_(scope) {}

  bool asks_for_ipv6() const { return check_->target.endpoint.address.is_ipv6() != other_family_; }
  void send_query(Time now);
  void receive(Time now);
  void take_reply(Bytes reply, Time now);
  void finish(Attempt::End end, Time now, int error = 0);
  void fail_to_send(int error, Time now);

  const Check* check_;
  UniqueFd socket_;
  uint16_t port_;
  uint32_t scope_;
  size_t name_ = 0;
  bool other_family_ = false;  // the name has no address of the server's own family
  std::vector<uint8_t> stream_;
  bool saw_garbage_ = false;
  bool started_ = false;
  bool done_ = false;
  Attempt attempt_;
};

// Runs them all at once, the servers' first. Each query gets `timeout`; a search list gets two in all.
void run_clients(std::vector<Client>& clients, Duration timeout, const std::stop_token& stop);

}  // namespace dnstrace
