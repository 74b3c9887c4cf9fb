#include "correlate/tcp_direction.h"

#include <algorithm>

namespace dnstrace {
namespace {

constexpr size_t kMostSegments = 512;
constexpr size_t kMostPacketsOfSegment = 512;
constexpr Duration kTimeToLand = 50ms;

}  // namespace

// Sequence numbers wrap, so each is placed near what was sent last.
int64_t TcpDirection::offset_of(uint32_t seq) const {
  const auto latest = static_cast<uint32_t>(syn_seq_ + 1 + sent_until_);
  return sent_until_ + static_cast<int32_t>(seq - latest);
}

TcpDirection::Segment* TcpDirection::find_or_start(const PacketEvent& event) {
  const int64_t begin = offset_of(event.tcp.seq);
  const int64_t end = begin + event.payload_size + (event.tcp.syn() ? 1 : 0);
  const Hop& hop = event.hop;
  const Segment* parent = nullptr;
  for (auto segment = segments_.rbegin(); segment != segments_.rend(); ++segment) {
    if (!event.first_sight) {
      if (segment->flight.carries(event.packet)) return &*segment;
    } else if (hop.step != Step::send && segment->begin <= begin && begin < segment->end) {
      if (segment->flight.has_crossed(hop)) break;
      if (segment->begin == begin && segment->end == end) return &*segment;
      parent = &*segment;
      break;
    }
  }
  // On standby, the drop may be all that is seen of another node's SYN.
  const bool is_first_syn =
      event.tcp.syn() && hop.leg == Leg::request && segments_.empty() && arrived_until_ < 0;
  if (!event.first_sight || (is_refusal(hop.step) && parent == nullptr && !is_first_syn)) return nullptr;
  if (segments_.size() >= kMostSegments) {
    overflowed_ = true;
    return nullptr;
  }
  sent_until_ = std::max(sent_until_, end);
  return &segments_.emplace_back(Segment{begin, end, parent != nullptr ? parent->flight.branch() : Flight()});
}

const TcpDirection::Segment* TcpDirection::add(const PacketEvent& event, bool leaving_is_arrival,
                                               const LeadsOutside& leads_outside) {
  if (!started_) {
    started_ = true;
    saw_syn_ = event.tcp.syn();
    syn_seq_ = saw_syn_ ? event.tcp.seq : event.tcp.seq - 1;
    if (!saw_syn_) arrived_until_ = 0;
  }
  Segment* segment = find_or_start(event);
  if (segment == nullptr || segment->packets.size() >= kMostPacketsOfSegment) return nullptr;
  if (event.first_sight) segment->packets.push_back(event.packet);
  segment->flight.add(event.packet, event.hop);

  const Step step = event.hop.step;
  if (step == Step::deliver ||
      (leaving_is_arrival && step == Step::transmit && segment->flight.just_left(leads_outside))) {
    if (arrived_early_.size() < kMostSegments) arrived_early_.emplace_back(segment->begin, segment->end);
    advance(segment->begin <= arrived_until_ ? segment->end : arrived_until_, event.hop.time);
  }
  return segment;
}

void TcpDirection::note_filter(PacketId packet, const SharedRulePath& path) {
  for (Segment& segment : segments_) {
    if (segment.flight.carries(packet)) segment.flight.note_filter(packet, path);
  }
}

void TcpDirection::advance(int64_t until, Time time) {
  std::sort(arrived_early_.begin(), arrived_early_.end());
  until = std::max(until, arrived_until_);
  for (const auto& [begin, end] : arrived_early_) {
    if (begin <= until) until = std::max(until, end);
  }
  std::erase_if(arrived_early_, [&](const auto& range) { return range.second <= until; });
  if (until > arrived_until_) last_arrival_ = time;
  arrived_until_ = until;
}

void TcpDirection::acknowledge(uint32_t ack, Time time) {
  if (!started_) return;
  // A FIN takes a sequence number too.
  const int64_t offset = std::min(offset_of(ack), sent_until_);
  if (offset <= acknowledged_until_) return;
  acknowledged_until_ = offset;
  advance(offset, time);
}

void TcpDirection::forget_until(int64_t offset, std::vector<PacketId>& released) {
  std::erase_if(segments_, [&](const Segment& segment) {
    if (segment.end > offset) return false;
    released.insert(released.end(), segment.packets.begin(), segment.packets.end());
    return true;
  });
  if (segments_.empty()) overflowed_ = false;
}

const TcpDirection::Segment* TcpDirection::segment_with(int64_t offset, Time until) const {
  const Segment* best = nullptr;
  for (const Segment& segment : segments_) {
    if (offset < segment.begin || offset >= segment.end || segment.flight.first().time > until) continue;
    if (segment.flight.delivered()) return &segment;
    if (best == nullptr || until - segment.flight.latest().time >= kTimeToLand) best = &segment;
  }
  return best;
}

}  // namespace dnstrace
