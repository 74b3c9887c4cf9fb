#include "annotate/view_filter.h"

#include <utility>

namespace dnstrace {
namespace {

// A packet may wait this long for a neighbour, or in a queue, before it comes into view.
constexpr Duration kLongestAbsence = 10s;
constexpr size_t kMostHidden = 65536;

}  // namespace

std::vector<uint8_t>& ViewFilter::hide(PacketId packet, Time time) {
  if (hidden_order_.size() >= kMostHidden) {
    hidden_.erase(hidden_order_.front().second);
    hidden_order_.pop_front();
  }
  const auto [entry, added] = hidden_.try_emplace(packet);
  if (added) hidden_order_.emplace_back(time, packet);
  return entry->second;
}

void ViewFilter::on_packet(const PacketEvent& event) {
  const Hop& hop = event.hop;
  // A packet that is dropped in a socket no longer says where it is: it is where it was.
  const bool visible = hop.netns == 0 ? !event.first_sight && !hidden_.contains(event.packet)
                                      : node_.in_view(hop.netns, hop.time);
  // One that a wire had brought could not be read until it was decrypted.
  if (!visible || (is_encrypted(hop.tunnel) && hidden_.contains(event.packet))) {
    if (visible && hop.step == Step::receive) encrypted_arrival_ = event;
    std::vector<uint8_t>& payload = hide(event.packet, hop.time);
    if (!event.payload.empty()) payload.assign(event.payload.begin(), event.payload.end());
    return;
  }
  const auto hidden = hidden_.extract(event.packet);
  if (!hidden) {
    next_.on_packet(event);
    return;
  }
  PacketEvent arrival = event;
  arrival.first_sight = true;
  // Its arrival had no hook. The kernel itself says whether a dropped packet had come in.
  if (hop.step != Step::receive && hop.step != Step::deliver && hop.step != Step::drop)
    arrival.hop.notes |= static_cast<uint8_t>(Note::came_in);
  if (arrival.payload.empty()) arrival.payload = hidden.mapped();
  next_.on_packet(arrival);
  if (encrypted_arrival_.packet == event.packet) next_.on_packet(std::exchange(encrypted_arrival_, {}));
}

void ViewFilter::on_icmp(const IcmpEvent& event) {
  if (!node_.in_view(event.hop.netns, event.hop.time)) {
    hide(event.packet, event.hop.time);
    return;
  }
  IcmpEvent arrival = event;
  arrival.first_sight |= hidden_.erase(event.packet) > 0;
  next_.on_icmp(arrival);
}

void ViewFilter::on_socket(const SocketEvent& event) {
  if (node_.in_view(event.netns, event.time)) next_.on_socket(event);
}

void ViewFilter::on_encrypted_drop(const EncryptedDrop& event) {
  if (node_.in_view(event.hop.netns, event.hop.time)) next_.on_encrypted_drop(event);
}

void ViewFilter::on_filter(const FilterEvent& event) {
  if (!hidden_.contains(event.packet)) next_.on_filter(event);
}

void ViewFilter::on_paired_query(const PairedQuery& query) {
  PairedQuery visible = query;
  for (std::vector<Hop>* hops : {&visible.request, &visible.reply})
    std::erase_if(*hops, [&](const Hop& hop) { return !node_.in_view(hop.netns, hop.time); });
  if (visible.request.empty()) {
    // It may yet come into view, at a drop.
    hide(query.packet, query.request.empty() ? Time() : query.request.front().time)
        .assign(query.question.begin(), query.question.end());
    return;
  }
  if (visible.request.front().step != Step::send) visible.process = {};
  next_.on_paired_query(visible);
}

void ViewFilter::on_tally(const AnswerTally& tally) {
  AnswerTally visible = tally;
  for (NetnsId* netns : {&visible.client_netns, &visible.server_netns}) {
    if (*netns != 0 && !node_.in_view(*netns, tally.since)) *netns = 0;
  }
  if (visible.client_netns != 0 || visible.server_netns != 0) next_.on_tally(visible);
}

void ViewFilter::on_tick(Time now) {
  while (!hidden_order_.empty() && now - hidden_order_.front().first > kLongestAbsence) {
    hidden_.erase(hidden_order_.front().second);
    hidden_order_.pop_front();
  }
  next_.on_tick(now);
}

}  // namespace dnstrace
