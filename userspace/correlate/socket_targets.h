// Remembers which address each client gave its socket. A BPF program on the client's cgroup may put a
// backend's in its place, so that the Service's address is in no packet.
#pragma once

#include <deque>
#include <map>

#include "correlate/journey.h"

namespace dnstrace {

class SocketTargets {
 public:
  // For a socket's `aim` and its `connect`.
  void add(const SocketEvent& event);
  // Whether a program was shown an address for the call that the event ends.
  bool was_aimed(const SocketEvent& event) const { return aim_of(event) != nullptr; }
  // Nothing unless it differs from where the packets went.
  std::optional<Endpoint> target_of(const Journey& journey) const {
    return uses_.empty() ? std::nullopt : look_up(journey);
  }

 private:
  using Key = std::tuple<NetnsId, Protocol, uint16_t, Time>;  // with the client's port
  struct Use {
    Endpoint target;
    std::optional<Endpoint> connected_to;  // otherwise it holds for one datagram
    uint32_t pid = 0;
  };

  const SocketEvent* aim_of(const SocketEvent& event) const;
  std::optional<Endpoint> look_up(const Journey& journey) const;
  void remember(const SocketEvent& event, const Use& use);

  std::deque<SocketEvent> aims_;  // the latest, which a connect may follow
  std::map<Key, Use> uses_;
  std::deque<Key> order_;
};

}  // namespace dnstrace
