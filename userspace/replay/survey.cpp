#include "replay/survey.h"

#include <fmt/core.h>

#include "relate/victims.h"

namespace dnstrace {
namespace {

constexpr size_t kMostSightings = 16384;
constexpr size_t kMostAddresses = 65536;
// An exchange is written, at least as open, this soon after it began.
constexpr Duration kTimeToWrite = 1s;
// Allows for queues and wires.
constexpr Duration kLeastDoubt = 200ms;

std::optional<ClockOffset> measure(const Survey& from, const Survey& to) {
  std::vector<Duration> offsets;
  for (const auto& [fingerprint, own] : from.sightings()) {
    const auto other = to.sightings().find(fingerprint);
    if (other != to.sightings().end() && !own.repeated && !other->second.repeated &&
        own.leaves != other->second.leaves)
      offsets.push_back(other->second.time - own.time);
  }
  if (offsets.empty()) return std::nullopt;
  std::sort(offsets.begin(), offsets.end());
  // A few may have been held up, or be alike by chance.
  const size_t strays = offsets.size() / 20;
  const Duration spread = offsets[offsets.size() - 1 - strays] - offsets[strays];
  return ClockOffset{offsets[offsets.size() / 2], spread + kLeastDoubt};
}

}  // namespace

Survey::Survey(const Run& run) : header_(run.header), node_(run.name) {
  if (run.parts.begin()->first > 0) unsure_ = kProgressAfterCut;
  RunReader reader(run, *this);
  while (!reader.has_ended()) reader.read_block();
  if (!reader.ending() && covered_.first != Time::max()) covered_.second -= kTimeToWrite;
}

// In a long run, few fingerprints are low enough to be kept, and the DNS id alone rules out most.
bool Survey::wants_answered(uint16_t dns_id) const {
  return has_room_for(Crossing::lowest_fingerprint(dns_id));
}

bool Survey::has_room_for(uint64_t fingerprint) const {
  return sightings_.size() < kMostSightings || fingerprint <= sightings_.rbegin()->first;
}

void Survey::on_exchange(Exchange&& exchange, bool /*counts*/) {
  if (!exchange.is_answered()) {
    troubled_.add(Crossing::bucket_of_udp(exchange));
    exchange.nodes = {node_};
    troubled_.add(Request::of(exchange).flow);
  }
  passes_queries_on_ |= exchange.is_answered() && exchange.client.netns == 0 && exchange.backend.netns == 0;
  follows_encryption_ =
      follows_encryption_ || any_of(exchange.hops, [](const Hop& each) { return is_encrypted(each.tunnel); });
  const Hop* hop = exchange.arrival() != nullptr ? exchange.arrival() : exchange.departure();
  // One that was last seen as it was sent may have waited for a neighbour, and so says little about clocks.
  if (hop == nullptr || hop->step == Step::send || !exchange.dns.id) return;
  const uint64_t fingerprint = Crossing::at(exchange, *hop).fingerprint();
  if (!has_room_for(fingerprint)) return;
  const auto [entry, added] =
      sightings_.try_emplace(fingerprint, Sighting{hop->time, exchange.arrival() == nullptr});
  // Over TCP a lost segment is sent again. A failure's last try may not be the one that the other node saw.
  entry->second.repeated =
      !added || (exchange.failed() && (exchange.protocol == Protocol::tcp || hop->ip_id == 0));
  if (sightings_.size() > kMostSightings) sightings_.erase(std::prev(sightings_.end()));
}

void Survey::on_progress(const recording::Progress& progress) {
  if (unsure_ > 0 || last_gap_.value_or(Time()) != progress.last_gap) {
    // What was open at the time may be gone with it.
    const Time from = (last_gap_ ? covered_.second : progress.now) - header_.timeout - header_.timeout;
    if (gaps_.empty() || from > gaps_.back().second) gaps_.emplace_back(from, from);
    gaps_.back().second = progress.now;
    unsure_ = std::max(unsure_ - 1, 0);
  }
  if (progress.on_standby) {
    const Time from = last_gap_ ? covered_.second : progress.now;
    if (standby_.empty() || from > standby_.back().second) standby_.emplace_back(from, from);
    standby_.back().second = progress.now;
  }
  last_gap_ = progress.last_gap;
  covered_ = {std::min(covered_.first, progress.now), progress.now};
}

void Survey::on_inventory(const recording::Inventory& inventory) {
  std::set<Address> fresh(inventory.addresses.begin(), inventory.addresses.end());
  for (auto& [address, span] : addresses_) {
    if (span.second == Time::max() && fresh.erase(address) == 0) span.second = inventory.time;
  }
  const Time since = addresses_.empty() ? Time::min() : inventory.time;
  for (const Address& address : fresh) {
    if (addresses_.size() < kMostAddresses) addresses_.emplace(address, Span(since, Time::max()));
  }
}

bool Survey::had(const Address& address, Time from, Time until) const {
  const auto [begin, end] = addresses_.equal_range(address);
  return std::any_of(begin, end, [&](const auto& entry) {
    return entry.second.first <= from && until <= entry.second.second;
  });
}

std::string Survey::doubt_about(uint16_t port, Time from, Time until) const {
  if (header_.filtered) return "was made with filters";
  if (!holds(header_.dns_ports, port)) return fmt::format("did not follow port {}", port);
  if (from < covered_.first || until > covered_.second) return "does not cover that time";
  if (any_of(gaps_, [&](const Span& gap) { return gap.first <= until && from <= gap.second; }))
    return "missed events at that time";
  return {};
}

std::vector<std::vector<ClockOffset>> compare_clocks(const std::vector<Run>& runs,
                                                     const std::vector<Survey>& surveys, Duration most_skew) {
  const size_t count = runs.size();
  std::vector clocks(count, std::vector<ClockOffset>(count));
  for (size_t a = 0; a < count; a++) {
    for (size_t b = a; b < count; b++) {
      const recording::Header& own = runs[a].header;
      const recording::Header& other = runs[b].header;
      const ClockOffset assumed{own.wall_offset - other.wall_offset, most_skew + kLeastDoubt, true};
      const bool one_kernel = a == b || (!own.boot.empty() && own.boot == other.boot);
      clocks[a][b] = one_kernel ? ClockOffset{0s, kLeastDoubt, false, true}
                                : measure(surveys[a], surveys[b]).value_or(assumed);
      clocks[b][a] = clocks[a][b];
      clocks[b][a].offset = -clocks[a][b].offset;
    }
  }
  // Two nodes that cannot reach each other may both reach a third.
  for (size_t via = 0; via < count; via++) {
    for (size_t a = 0; a < count; a++) {
      for (size_t b = 0; b < count; b++) {
        const ClockOffset &first = clocks[a][via], &second = clocks[via][b];
        if (clocks[a][b].assumed && !first.assumed && !second.assumed)
          clocks[a][b] = {first.offset + second.offset, first.doubt + second.doubt};
      }
    }
  }
  return clocks;
}

}  // namespace dnstrace
