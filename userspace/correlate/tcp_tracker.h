// Sorts TCP segments into connections, whatever NAT does to their tuples.
#pragma once

#include <list>
#include <unordered_map>

#include "correlate/tcp_connection.h"

namespace dnstrace {

class TcpTracker {
 public:
  static constexpr size_t kMostConnections = 8192;
  // Of all connections together, since each may hold thousands of queries.
  static constexpr size_t kMostWeight = 4 * kMostConnections;

  explicit TcpTracker(TrackerContext& context) : context_(context) {}

  void on_connect(const SocketEvent& event, TcpConnection::Use use);
  void on_close(const SocketEvent& event);
  // `to_probe_target` says that the user named this packet's destination with --probe.
  void on_packet(const PacketEvent& event, bool to_probe_target);
  void on_icmp(const IcmpEvent& event);
  void on_filter(const FilterEvent& event);
  void on_tick(Time now);
  void finish(Time now);
  void show(const OpenJourneys& open) const {
    for (const Entry& entry : entries_) entry.connection.show(open);
  }

  bool has_pending_before(Time time) const;
  bool has_overdue(Time time) const;
  uint64_t evicted() const { return evicted_; }

 private:
  struct Entry {
    TcpConnection connection;
    std::vector<FlowKey> keys;
    size_t weight = 0;  // its share of weight_
    // Where a SYN last came in, or zero if it was only sent, and its sequence number.
    std::pair<NetnsId, uint32_t> latest_syn{};
  };
  using Position = std::list<Entry>::iterator;

  std::optional<Position> find(const FlowKey& key);
  std::optional<Position> original_of_copy(const PacketEvent& syn);
  std::optional<Position> find_or_open(const PacketEvent& event, bool to_probe_target);
  Position open(TcpConnection::Use use, const FlowKey& key, NetnsId client_netns, Process process, Time time);
  void add_key(Position entry, const FlowKey& key);
  void release_packets(Position entry, bool all);
  void weigh(Position entry);
  void evict_oldest(Time now);
  void remove(Position entry, Time now);

  TrackerContext& context_;
  std::list<Entry> entries_;  // least recently used first
  std::unordered_map<FlowKey, Position, FlowKey::Hash> by_key_;
  std::unordered_map<PacketId, Position> by_packet_;
  size_t weight_ = 0;
  uint64_t evicted_ = 0;
};

}  // namespace dnstrace
