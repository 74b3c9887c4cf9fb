// A first pass over a run: what it covers, and what it shares with others.
#pragma once

#include "replay/crossing.h"
#include "replay/encrypted_drop_index.h"
#include "replay/run.h"

namespace dnstrace {

class Survey final : RunListener {
 public:
  struct Sighting {
    Time time{};
    bool leaves = false;
    bool repeated = false;
  };

  explicit Survey(const Run& run);

  // Why it may have missed a query to that port that came between those times; empty if it cannot have.
  std::string doubt_about(uint16_t port, Time from, Time until) const;
  // Then it has no sign of a query that was answered, and saw nothing that was still encrypted.
  bool was_on_standby(Time from, Time until) const {
    return any_of(standby_, [&](const Span& span) { return span.first <= until && from <= span.second; });
  }
  bool covers(Time time) const { return covered_.first <= time && time <= covered_.second; }
  // Whether the node, or one of its pods, had the address all that while.
  bool had(const Address& address, Time from, Time until) const;
  // By fingerprint. Each run keeps the lowest, so that all keep the same ones.
  const std::map<uint64_t, Sighting>& sightings() const { return sightings_; }
  // Whether it shows that its tracer followed packets through WireGuard or IPsec.
  bool follows_encryption() const { return follows_encryption_; }
  // Whether answered queries went through it from one other node to another.
  bool passes_queries_on() const { return passes_queries_on_; }
  const Troubled& troubled() const { return troubled_; }
  const EncryptedDropIndex& encrypted_drops() const { return encrypted_drops_; }

 private:
  // A part opens with a copy of a progress record, and some of what followed that is in the part before.
  static constexpr int kProgressAfterCut = 2;
  using Span = std::pair<Time, Time>;

  bool has_room_for(uint64_t fingerprint) const;
  bool samples() const override { return true; }
  bool wants_answered(uint16_t dns_id) const override;
  recording::Detail detail_for(const Exchange& /*healthy*/) const override { return recording::Detail::path; }
  void on_exchange(Exchange&& exchange, bool counts) override;
  void on_progress(const recording::Progress& progress) override;
  void on_inventory(const recording::Inventory& inventory) override;
  void on_encrypted_drops(EncryptedDrops&& drops) override { encrypted_drops_.add(std::move(drops)); }
  void on_missing_part() override { unsure_ = kProgressAfterCut; }

  recording::Header header_;
  std::string node_;
  Span covered_{Time::max(), Time::min()};
  std::vector<Span> gaps_;
  std::vector<Span> standby_;
  std::optional<Time> last_gap_;
  int unsure_ = 0;  // how many more progress records end a gap
  std::multimap<Address, Span> addresses_;
  std::map<uint64_t, Sighting> sightings_;
  Troubled troubled_;
  EncryptedDropIndex encrypted_drops_;
  bool follows_encryption_ = false;
  bool passes_queries_on_ = false;
};

// What to add to a time of one run to get another's.
struct ClockOffset {
  Duration offset{};
  Duration doubt{};      // either way
  bool assumed = false;  // from the wall clocks alone
  bool exact = false;    // one kernel
};

// [a][b] leads from run a's clock to run b's.
std::vector<std::vector<ClockOffset>> compare_clocks(const std::vector<Run>& runs,
                                                     const std::vector<Survey>& surveys, Duration most_skew);

}  // namespace dnstrace
