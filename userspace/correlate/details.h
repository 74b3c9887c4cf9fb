// Keeps packets' bytes, stacks and extra hops apart from the trackers, and adds them once the verdict stands.
#pragma once

#include <deque>
#include <unordered_map>

#include "model/exchange.h"

namespace dnstrace {

class PacketDetails {
 public:
  explicit PacketDetails(Duration memory) : memory_(memory) {}

  void add(const DetailEvent& event);
  void add_payload(const PacketEvent& event);
  void add_to(Exchange& exchange) const;
  // Also forgets the packets of a query over UDP, since they are no other's.
  void move_to(Exchange& exchange);
  void forget_old(Time now);
  uint64_t evicted() const { return evicted_; }

 private:
  struct Packet {
    std::string payload;
    std::vector<std::pair<Time, Frame>> frames;
    std::vector<Hop> hops;
    std::vector<std::string_view> stack;
    size_t size = 0;
  };

  Packet& make_room(PacketId id, Time time, size_t size);
  const Packet* find(PacketId id) const;
  void forget(PacketId id);
  void add_hops_to(Exchange& exchange) const;

  Duration memory_;
  std::unordered_map<PacketId, Packet> packets_;
  std::deque<std::pair<Time, PacketId>> order_;
  size_t size_ = 0;
  uint64_t evicted_ = 0;
};

}  // namespace dnstrace
