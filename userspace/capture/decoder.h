// Turns ring buffer records into events, with names in place of the kernel's numbers.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>

#include "capture/drop_table.h"
#include "dnstrace/event.h"
#include "kernel/symbols.h"
#include "model/event.h"

namespace dnstrace {

class Decoder {
 public:
  explicit Decoder(const std::map<uint32_t, std::string>& drop_reasons);

  void set_symbols(std::unique_ptr<KernelSymbols> symbols);
  const KernelSymbols& symbols() const { return *symbols_; }
  void decode(Bytes record, EventSink& sink);
  void decode(std::span<const dt_table_hop> hops, EventSink& sink);
  // When the latest packet record was made.
  Time latest_time() const { return latest_time_; }

  // Called before a new address is looked up, since it may lie in a module that has only just been loaded.
  std::function<void()> refresh_symbols;

 private:
  // Bytes that wait for their packet's record. Other CPUs' records may come in between.
  struct Payload {
    PacketId packet = 0;
    std::vector<uint8_t> bytes;
  };

  struct Jump {
    RulePathId path = 0;
    uint8_t number = 0;
    std::string chain;
  };

  void on_rule(const dt_rule_record& record, EventSink& sink);
  void on_encrypted_drop(const dt_packet_record& record, EventSink& sink);
  void on_detail(const dt_detail_record& record, EventSink& sink);
  void on_bytes(const dt_bytes_record& record);
  void on_datagram(const dt_packet_record& record, EventSink& sink);
  size_t append_onward(std::span<const dt_table_hop> hops, std::vector<Hop>& path);
  void on_packet(const dt_packet_record& record, Bytes own_bytes, EventSink& sink);
  static void fill_hop(const dt_packet_record& record, Hop& hop);
  void describe_end(const dt_packet_record& record, Hop& hop);
  Bytes take_payload(PacketId packet);
  void pass_on(const dt_packet_record& record, Bytes own_bytes, PacketEvent& event, EventSink& sink);
  std::string_view function_at(uint64_t address);
  std::string_view reason_name(uint32_t reason);

  std::unique_ptr<KernelSymbols> symbols_ = std::make_unique<SymbolTable>();
  DropClassifier drops_;
  std::unordered_map<uint64_t, std::string_view> functions_;
  std::unordered_map<uint32_t, std::string_view> reasons_;
  std::vector<Payload> payloads_;  // the first `waiting_` are in use
  size_t waiting_ = 0;
  std::array<PacketEvent, DT_SITE_COUNT> events_;
  std::array<PacketEvent, DT_SITE_COUNT> datagrams_;
  Hop onward_;
  std::deque<Jump> jumps_;  // the latest first
  Time latest_time_{};
};

}  // namespace dnstrace
