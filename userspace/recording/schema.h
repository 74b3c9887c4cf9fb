// The Protocol Buffers field numbers of everything in a recording, as docs/recording.proto gives them.
// A number, and the value of an enumerator, never changes its meaning.
#pragma once

#include "recording/records.h"

namespace dnstrace::recording {

enum BlockField : uint8_t {
  kName = 1,
  kHeader,
  kProgress,
  kInventory,
  kExchange,
  kOpenExchange,
  kClockSample,
  kChange,
  kRecovery,
  kState,
  kEnding,
  kEncryptedDrops,
  kConnection,
};

enum PathField : uint8_t { kPathItem = 1, kPathTimes };
enum EvidenceField : uint8_t { kEvidenceKind = 1, kEvidenceItem };
enum EvidenceItemField : uint8_t { kItemName = 1, kItemNumber, kItemText, kItemIsList, kItemListed };

// A step's number in recordings, which has nothing to do with its place in `Step`. A new step takes the next
// one.
constexpr std::optional<uint8_t> number_of(Step step) {
  switch (step) {
    case Step::send:
      return 0;
    case Step::receive:
      return 1;
    case Step::tc_ingress:
      return 2;
    case Step::forward:
      return 3;
    case Step::neighbour:
      return 4;
    case Step::tc_egress:
      return 5;
    case Step::transmit:
      return 6;
    case Step::deliver:
      return 7;
    case Step::reject:
      return 8;
    case Step::drop:
      return 9;
    case Step::hook:
      return 10;
  }
  return std::nullopt;
}

// A type's members, in the order of their field numbers, from 1. New ones go last.
template <typename Message>
inline constexpr auto kFields = nullptr;

template <typename T>
concept IsMessage = !std::is_null_pointer_v<std::remove_cv_t<decltype(kFields<T>)>>;

// Their texts repeat, so they are written as names.
template <typename T>
concept HasNames = std::is_same_v<T, Party> || std::is_same_v<T, Place>;

template <>
inline constexpr auto kFields<Header> = std::tuple(&Header::run, &Header::part, &Header::node, &Header::netns,
                                                   &Header::boot, &Header::kernel, &Header::program,
                                                   &Header::wall_offset, &Header::timeout, &Header::dns_ports,
                                                   &Header::filtered, &Header::failures_only,
                                                   &Header::data_path, &Header::blind_spots, &Header::ignored,
                                                   &Header::keeps_ending_answers, &Header::is_history);
template <>
inline constexpr auto kFields<IgnoredCause> = std::tuple(&IgnoredCause::cause, &IgnoredCause::pod_namespace);
template <>
inline constexpr auto kFields<Progress> = std::tuple(&Progress::now, &Progress::wall_offset,
                                                     &Progress::last_gap, &Progress::lost_events,
                                                     &Progress::unrecorded, &Progress::left_out,
                                                     &Progress::on_standby);
template <>
inline constexpr auto kFields<HealthyTotals> = std::tuple(&HealthyTotals::kind, &HealthyTotals::outcome,
                                                          &HealthyTotals::backend, &HealthyTotals::pod,
                                                          &HealthyTotals::next_hop, &HealthyTotals::count,
                                                          &HealthyTotals::latencies, &HealthyTotals::rcode,
                                                          &HealthyTotals::from_other_nodes);
template <>
inline constexpr auto kFields<LatencyBucket> = std::tuple(&LatencyBucket::latency, &LatencyBucket::count);
template <>
inline constexpr auto kFields<Inventory> = std::tuple(&Inventory::time, &Inventory::addresses,
                                                      &Inventory::pods);
template <>
inline constexpr auto kFields<Ending> = std::tuple(&Ending::now, &Ending::blind_spots, &Ending::advice,
                                                   &Ending::command_status);
template <>
inline constexpr auto kFields<Exchange> =
    std::tuple(&Exchange::id, &Exchange::retry_of, &Exchange::caused_by, &Exchange::changes, &Exchange::kind,
               &Exchange::protocol, &Exchange::start, &Exchange::end, &Exchange::latency, &Exchange::outcome,
               &Exchange::finding, &Exchange::ignored, &Exchange::client, &Exchange::target,
               &Exchange::backend, &Exchange::next_hop, &Exchange::nat_chain, &Exchange::dns,
               &Exchange::probe, &Exchange::where, &Exchange::places, &Exchange::stack, &Exchange::hops,
               &Exchange::frames, &Exchange::doubt, &Exchange::on_standby, &Exchange::answered_since);
template <>
inline constexpr auto kFields<Finding> = std::tuple(&Finding::cause, &Finding::confidence,
                                                    &Finding::explanation, &Finding::confirm, &Finding::fix,
                                                    &Finding::evidence, &Finding::symptom);
template <>
inline constexpr auto kFields<Party> = std::tuple(&Party::endpoint, &Party::netns, &Party::process,
                                                  &Party::service, &Party::pod, &Party::label);
template <>
inline constexpr auto kFields<DnsDetails> = std::tuple(&DnsDetails::question, &DnsDetails::id,
                                                       &DnsDetails::rcode, &DnsDetails::truncated,
                                                       &DnsDetails::reply);
template <>
inline constexpr auto kFields<DnsQuestion> = std::tuple(&DnsQuestion::name, &DnsQuestion::type);
template <>
inline constexpr auto kFields<ProbeDetails> = std::tuple(&ProbeDetails::path, &ProbeDetails::status);
template <>
inline constexpr auto kFields<Hop> = std::tuple(&Hop::time, &Hop::step, &Hop::leg, &Hop::conntrack,
                                                &Hop::tunnel, &Hop::netns, &Hop::ifindex, &Hop::mark,
                                                &Hop::device, &Hop::tuple, &Hop::via, &Hop::function,
                                                &Hop::reason, &Hop::route_error, &Hop::rejection,
                                                &Hop::fragment, &Hop::notes, &Hop::mac, &Hop::length,
                                                &Hop::limit, &Hop::ip_id, &Hop::outer_id_or_target);
template <>
inline constexpr auto kFields<Tuple> = std::tuple(&Tuple::src, &Tuple::dst);
template <>
inline constexpr auto kFields<Icmp> = std::tuple(&Icmp::type, &Icmp::code, &Icmp::ipv6);
template <>
inline constexpr auto kFields<Place> = std::tuple(&Place::netns, &Place::pod, &Place::label, &Place::path);
template <>
inline constexpr auto kFields<Frame> = std::tuple(&Frame::hop, &Frame::ethernet, &Frame::payload_size,
                                                  &Frame::headers, &Frame::payload);
template <>
inline constexpr auto kFields<NodeChange> = std::tuple(&NodeChange::id, &NodeChange::time,
                                                       &NodeChange::earliest, &NodeChange::netns,
                                                       &NodeChange::object, &NodeChange::action,
                                                       &NodeChange::detail, &NodeChange::routine,
                                                       &NodeChange::device, &NodeChange::prefix);
template <>
inline constexpr auto kFields<Prefix> = std::tuple(&Prefix::address, &Prefix::length);
template <>
inline constexpr auto kFields<Recovery> = std::tuple(&Recovery::time, &Recovery::failures, &Recovery::failure,
                                                     &Recovery::changes);
template <>
inline constexpr auto kFields<StateListing> = std::tuple(&StateListing::time, &StateListing::netns,
                                                         &StateListing::label, &StateListing::what,
                                                         &StateListing::lines);
template <>
inline constexpr auto kFields<EncryptedDrops> = std::tuple(&EncryptedDrops::sender, &EncryptedDrops::from,
                                                           &EncryptedDrops::until, &EncryptedDrops::outer_ids,
                                                           &EncryptedDrops::more, &EncryptedDrops::verdict);

// A packet's headers differ little from one hop to the next. Doing this twice undoes it.
inline void xor_with(std::string& headers, std::string_view before) {
  for (size_t i = 0; i < std::min(headers.size(), before.size()); i++) headers[i] ^= before[i];
}

}  // namespace dnstrace::recording
