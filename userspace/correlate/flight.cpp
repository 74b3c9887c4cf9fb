#include "correlate/flight.h"

#include <algorithm>
#include <utility>

#include "base/lists.h"

namespace dnstrace {
namespace {

// Enough for a way across one node and into a tunnel, or across two nodes that share a kernel.
constexpr size_t kReservedHops = 14;
// A routing loop or a flood across a large bridge must not grow without end. Past the first limit only
// a packet's end is kept.
constexpr size_t kMostHops = 256;
constexpr size_t kMostEndingHops = 1024;
constexpr size_t kMostCopies = 255;

// A socket frees what it has taken for many harmless reasons: duplicates, or closing with data unread.
bool socket_refused_datagram(const Hop& drop) {
  using enum DropKind;
  return holds(std::array{socket_full, bad_udp_checksum, udp_queue, udp_read}, drop.drop_kind);
}

// Neither the pieces of an encrypted packet nor its copies are followed.
bool goes_on_unseen(const Hop& drop) {
  return drop.drop_kind == DropKind::segmented || (is_encrypted(drop.tunnel) && is_spare_copy_drop(drop));
}

void set_outer_apart(Fate& fate) {
  if (fate.end != Fate::End::left) return;
  auto outer = fate.path.end();
  while (outer - 1 != fate.path.begin() && is_encrypted(outer[-1].tunnel)) --outer;
  fate.outer.assign(outer, fate.path.end());
  fate.path.erase(outer, fate.path.end());
}

}  // namespace

bool may_go_on_after(const Hop& drop) {
  return is_spare_copy_drop(drop) || goes_on_unseen(drop) || drop.drop_kind == DropKind::packet_socket;
}

const Hop* Fate::find_last(Step step) const {
  const auto found =
      std::find_if(path.rbegin(), path.rend(), [&](const Hop& hop) { return hop.step == step; });
  return found == path.rend() ? nullptr : &*found;
}

Flight::Copy& Flight::copy_for(PacketId packet, const Hop& hop) {
  for (Copy& copy : copies_) {
    if (copy.packet == packet) return copy;
  }
  for (Copy& copy : copies_) {
    // A wire, or reassembly, hands the same packet on in a new buffer.
    const Hop& last = hops_[copy.last];
    const bool crossed_wire = last.step == Step::transmit && hop.step == Step::receive;
    const bool went_on = copies_.size() == 1 && last.fragment && last.step != Step::drop;
    if (crossed_wire || went_on) {
      copy.packet = packet;
      return copy;
    }
  }
  if (copies_.size() == kMostCopies) return copies_.back();
  if (copies_.size() == 1) copy_of_hop_.assign(hops_.size(), 0);
  const auto next = static_cast<uint16_t>(hops_.size());
  return copies_.emplace_back(Copy{packet, next, next});
}

void Flight::add(PacketId packet, const Hop& hop, Leg leg) {
  if (packet != moving_ || hop.step == Step::drop || hop.netns == 0 || hop.tunnel != Tunnel::none ||
      hops_.size() == hops_.capacity())
    return add_any(packet, hop, leg);
  hops_.emplace_back(hop).leg = leg;
  copies_.front().last++;
  if (hop.step == Step::deliver) moving_ = kNone;
}

void Flight::add_any(PacketId packet, const Hop& hop, Leg leg) {
  moving_ = kNone;
  const bool ending = hop.step == Step::drop || hop.step == Step::deliver;
  if (hops_.size() >= (ending ? kMostEndingHops : kMostHops)) return;
  if (hop.step == Step::drop && !carries(packet) && (hop.drop_kind == DropKind::packet_socket || delivered()))
    return;
  if (hop.step == Step::drop && !empty() && goes_on_unseen(hop)) return;
  if (hops_.empty()) hops_.reserve(kReservedHops);

  Copy& copy = copies_.empty() ? copies_.emplace_back(Copy{packet}) : copy_for(packet, hop);
  const bool is_new = copy.last == hops_.size();
  const bool in_socket = !is_new && hops_[copy.last].step == Step::deliver;
  if (in_socket && hop.step == Step::drop && !socket_refused_datagram(hop)) return;
  hops_.emplace_back(hop).leg = leg;
  if (!is_new && (in_socket || hop.netns == 0)) {
    // By now the kernel has put other data where the packet named its device.
    Hop& added = hops_.back();
    added.netns = hops_[copy.last].netns;
    added.ifindex = 0;
    added.device = {};
  }
  // Only once a packet is decrypted can the kernel tell that the outer one's arrival matters.
  if (!is_new && is_encrypted(hop.tunnel) && hop.step == Step::receive && hop.time < hops_[copy.last].time)
    std::swap(hops_[copy.last], hops_.back());
  copy.last = hops_.size() - 1;
  if (copies_.size() > 1) copy_of_hop_.push_back(&copy - copies_.data());
  if (copies_.size() == 1 && !ending && hops_.capacity() <= kMostHops) moving_ = packet;
}

void Flight::note_filter(PacketId packet, SharedRulePath path) {
  if (filters_.size() < kMostCopies) filters_.emplace_back(packet, std::move(path));
}

Flight Flight::branch() const {
  Flight branch;
  for (const Hop& hop : path_of(copies_.front())) {
    if (hop.step != Step::drop && hop.step != Step::deliver) branch.add(0, hop);
  }
  return branch;
}

void Flight::reuse(std::optional<Fate>& done) {
  if (done && done->path.capacity() > hops_.capacity()) hops_.swap(done->path);
  if (hops_.capacity() > kReservedHops * 2) hops_ = std::vector<Hop>();
  moving_ = kNone;
  hops_.clear();
  copies_.clear();
  copy_of_hop_.clear();
  filters_.clear();
}

bool Flight::carries(PacketId packet) const {
  return std::any_of(copies_.begin(), copies_.end(), [&](const Copy& copy) { return copy.packet == packet; });
}

bool Flight::has_crossed(const Hop& hop) const {
  if (hop.step != Step::receive && hop.step != Step::tc_egress && hop.step != Step::transmit) return false;
  return std::any_of(hops_.begin(), hops_.end(), [&](const Hop& earlier) {
    // An XDP program may send a packet through the same devices again, rewritten or for another node.
    return earlier.step == hop.step && earlier.netns == hop.netns && earlier.ifindex == hop.ifindex &&
           earlier.tuple == hop.tuple && earlier.via == hop.via && earlier.handover == hop.handover;
  });
}

bool Flight::has_sent(const Tuple& tuple) const {
  return std::any_of(hops_.begin(), hops_.end(),
                     [&](const Hop& hop) { return hop.step != Step::forward && hop.tuple == tuple; });
}

bool Flight::delivered() const {
  return std::any_of(copies_.begin(), copies_.end(),
                     [&](const Copy& copy) { return hops_[copy.last].step == Step::deliver; });
}

bool Flight::every_copy_dropped() const {
  return !empty() && std::all_of(copies_.begin(), copies_.end(),
                                 [&](const Copy& copy) { return hops_[copy.last].step == Step::drop; });
}

bool Flight::just_left(const LeadsOutside& leads_outside) const {
  return std::any_of(copies_.begin(), copies_.end(),
                     [&](const Copy& copy) { return end_of(copy, leads_outside) == Fate::End::left; });
}

Fate::End Flight::end_of(const Copy& copy, const LeadsOutside& leads_outside) const {
  const Hop& last = hops_[copy.last];
  if (is_on_its_way_encrypted(last)) return Fate::End::left;
  switch (last.step) {
    case Step::deliver:
      return Fate::End::delivered;
    case Step::drop:
      return Fate::End::dropped;
    case Step::neighbour:
      return Fate::End::waiting;
    case Step::transmit:
      return last.handover == Handover::ipsec || leads_outside(last) ? Fate::End::left : Fate::End::vanished;
    default:
      return Fate::End::vanished;
  }
}

// The copy with the highest rank speaks for the packet: a drop counts only if no copy did better.
int Flight::rank_of(const Copy& copy, const LeadsOutside& leads_outside) const {
  const Hop& last = hops_[copy.last];
  switch (end_of(copy, leads_outside)) {
    case Fate::End::delivered:
      return 6;
    case Fate::End::left:
      return 4;
    case Fate::End::waiting:
      return 3;
    case Fate::End::vanished:
      return 1;
    case Fate::End::dropped:
      break;
  }
  if (is_spare_copy_drop(last)) return 0;
  // A copy that got further, into a namespace that took it for its own, outranks one flooded to the uplink.
  const bool went_further = std::none_of(copies_.begin(), copies_.end(), [&](const Copy& other) {
    return end_of(other, leads_outside) == Fate::End::left && hops_[other.last].netns == last.netns;
  });
  return went_further && copy.first != copy.last ? 5 : 2;
}

std::vector<Hop> Flight::path_of(const Copy& copy) const {
  if (copies_.size() == 1) return hops_;
  const size_t index = &copy - copies_.data();
  std::vector<Hop> path;
  for (size_t i = 0; i <= copy.last; i++) {
    const bool shared_start = i < copy.first && copy_of_hop_[i] == 0 && hops_[i].step != Step::drop;
    if (shared_start || copy_of_hop_[i] == index) path.push_back(hops_[i]);
  }
  return path;
}

const Flight::Copy& Flight::best_copy(const LeadsOutside& leads_outside) const {
  const Copy* best = copies_.data();
  for (const Copy& copy : copies_) {
    if (&copy != best && rank_of(copy, leads_outside) >= rank_of(*best, leads_outside)) best = &copy;
  }
  return *best;
}

Fate Flight::pathless_fate(const Copy& copy, const LeadsOutside& leads_outside) const {
  Fate fate;
  fate.end = end_of(copy, leads_outside);
  for (const auto& [packet, path] : filters_) {
    if (packet == copy.packet && fate.end == Fate::End::dropped) fate.filter = path;
  }
  return fate;
}

Fate Flight::fate(const LeadsOutside& leads_outside) const& {
  const Copy& best = best_copy(leads_outside);
  Fate fate = pathless_fate(best, leads_outside);
  fate.path = path_of(best);
  set_outer_apart(fate);
  return fate;
}

Fate Flight::fate(const LeadsOutside& leads_outside) && {
  if (copies_.size() > 1) return fate(leads_outside);
  Fate fate = pathless_fate(copies_.front(), leads_outside);
  fate.path = std::move(hops_);
  set_outer_apart(fate);
  return fate;
}

}  // namespace dnstrace
