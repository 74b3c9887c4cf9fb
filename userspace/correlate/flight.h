// One transmission of a packet, with every copy that the kernel or a wire made of it.
#pragma once

#include <vector>

#include <functional>
#include <memory>

#include "model/event.h"

namespace dnstrace {

using SharedRulePath = std::shared_ptr<const RulePath>;

// Whether the device of a transmit hop takes the packet out of sight.
using LeadsOutside = std::function<bool(const Hop& transmit)>;

// How a flight ended, and the path of the copy that got furthest.
struct Fate {
  enum class End : uint8_t {
    delivered,
    dropped,
    left,      // sent on a device that leads out of sight
    waiting,   // held for a neighbour
    vanished,  // no hook saw it again
  };

  End end = End::vanished;
  std::vector<Hop> path;   // never empty
  SharedRulePath filter;   // what dropped it, if that was netfilter
  std::vector<Hop> outer;  // of the packet that carried it on, if it left through WireGuard or IPsec

  const Hop& last() const { return path.back(); }
  // The latest hop of this kind, or null.
  const Hop* find_last(Step step) const;
};

// Whether the packet, or another copy of it, may well have gone on after that drop.
bool may_go_on_after(const Hop& drop);

class Flight {
 public:
  void add(PacketId packet, const Hop& hop) { add(packet, hop, hop.leg); }
  // `leg` replaces the hop's own.
  void add(PacketId packet, const Hop& hop, Leg leg);
  // As in EventSink, if the packet is the only copy.
  void extend(PacketId packet, const EventSink::AddHops& add_hops) {
    if (packet != moving_) return;
    add_hops(hops_);
    copies_.front().last = hops_.size() - 1;
  }
  void note_filter(PacketId packet, SharedRulePath path);
  // The start of a packet that was cut or merged from this one.
  Flight branch() const;
  // Empties it for another packet, and takes over the room of a path that is done with.
  void reuse(std::optional<Fate>& done);

  bool empty() const { return hops_.empty(); }
  const Hop& first() const { return hops_.front(); }
  const Hop& latest() const { return hops_.back(); }
  bool carries(PacketId packet) const;
  // Whether the hop is at a device that it has crossed that way before. Then it is a retry, and not a copy.
  bool has_crossed(const Hop& hop) const;
  // Whether it had the tuple at a socket or a device. Between DNAT and SNAT it has one that no wire sees, and
  // that another flow may be using.
  bool has_sent(const Tuple& tuple) const;
  bool delivered() const;
  bool every_copy_dropped() const;
  // Whether an NFQUEUE's reader dropped it, which is also how a cache there takes a query to answer it.
  bool taken_from_queue() const { return latest().drop_kind == DropKind::queue_reader && filters_.empty(); }
  // Whether it went out of sight, and that was the last of it so far.
  bool just_left(const LeadsOutside& leads_outside) const;
  Fate fate(const LeadsOutside& leads_outside) const&;
  Fate fate(const LeadsOutside& leads_outside) &&;

  // For packing.h.
  auto members() { return std::tie(moving_, hops_, copies_, copy_of_hop_, filters_); }

 private:
  struct Copy {
    PacketId packet = 0;
    uint16_t first = 0;  // indexes into hops_
    uint16_t last = 0;
  };

  void add_any(PacketId packet, const Hop& hop, Leg leg);
  Copy& copy_for(PacketId packet, const Hop& hop);
  Fate::End end_of(const Copy& copy, const LeadsOutside& leads_outside) const;
  int rank_of(const Copy& copy, const LeadsOutside& leads_outside) const;
  std::vector<Hop> path_of(const Copy& copy) const;
  const Copy& best_copy(const LeadsOutside& leads_outside) const;
  Fate pathless_fate(const Copy& copy, const LeadsOutside& leads_outside) const;

  static constexpr PacketId kNone = UINT64_MAX;

  PacketId moving_ = kNone;  // the packet of the only copy, while it has not ended and has room for hops
  std::vector<Hop> hops_;
  std::vector<Copy> copies_;
  std::vector<uint8_t> copy_of_hop_;  // kept only once there is a second copy
  std::vector<std::pair<PacketId, SharedRulePath>> filters_;
};

}  // namespace dnstrace
