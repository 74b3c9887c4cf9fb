// Hides what happens outside one node, when several nodes share a kernel.
#pragma once

#include <deque>
#include <unordered_map>

#include "model/node_state.h"

namespace dnstrace {

// A packet that comes into view is passed on as a new one, exactly as if a wire had brought it.
class ViewFilter final : public EventSink {
 public:
  ViewFilter(NodeState& node, EventSink& next) : node_(node), next_(next) {}

  void on_packet(const PacketEvent& event) override;
  void on_icmp(const IcmpEvent& event) override;
  void on_socket(const SocketEvent& event) override;
  void on_encrypted_drop(const EncryptedDrop& event) override;
  void on_filter(const FilterEvent& event) override;
  void on_rule_path(RulePathId id, const RulePath& path) override { next_.on_rule_path(id, path); }
  // Details are found by the hops that they belong to, so those out of view are never used.
  void on_detail(const DetailEvent& event) override { next_.on_detail(event); }
  void on_change(const NodeChange& change) override { next_.on_change(change); }
  void on_loss(Time until, uint64_t count) override { next_.on_loss(until, count); }
  void on_skipped_hook(HookRole role, Time from, Time until) override {
    next_.on_skipped_hook(role, from, until);
  }
  void on_coverage(Coverage coverage) override { next_.on_coverage(coverage); }
  void on_paired_query(const PairedQuery& query) override;
  void on_tally(const AnswerTally& tally) override;
  void on_path_hooked(bool hooked, Time since) override { next_.on_path_hooked(hooked, since); }
  void on_tick(Time now) override;

 private:
  std::vector<uint8_t>& hide(PacketId packet, Time time);

  NodeState& node_;
  EventSink& next_;
  // Packets that are out of view, with the bytes that the kernel captured only once.
  std::unordered_map<PacketId, std::vector<uint8_t>> hidden_;
  std::deque<std::pair<Time, PacketId>> hidden_order_;
  PacketEvent encrypted_arrival_;  // the latest, which is passed on after the packet that comes out of it
};

}  // namespace dnstrace
