#include "capture/decoder.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "base/lists.h"
#include "capture/hooks.h"
#include "capture/paired_queries.h"

namespace dnstrace {
namespace {

constexpr size_t kMostWaitingPayloads = 1024;
constexpr size_t kMostJumps = 512;

Address address_of(const dt_address& raw, bool ipv6) {
  return {raw.words[0], raw.words[1], ipv6};
}

[[gnu::always_inline]] inline void read_tuple(const dt_headers& headers, Tuple& tuple) {
  const bool ipv6 = (headers.flags & DT_IPV6) != 0;
  tuple.src.address = address_of(headers.src, ipv6);
  tuple.src.port = ntohs(headers.src_port);
  tuple.dst.address = address_of(headers.dst, ipv6);
  tuple.dst.port = ntohs(headers.dst_port);
}

Leg leg_of(uint8_t role) {
  return (role & DT_ROLE_REPLY) != 0 ? Leg::reply : Leg::request;
}

[[gnu::always_inline]] inline void read_place(const dt_packet_record& record, Hop& hop) {
  hop.time = time_at(record.time);
  hop.conntrack = static_cast<Conntrack>(record.conntrack);
  hop.netns = record.netns;
  hop.ifindex = record.ifindex;
  hop.mark = record.mark;
  std::memcpy(hop.device.letters.data(), record.device, sizeof(record.device));
  hop.notes = record.notes;
}

[[gnu::always_inline]] inline void read_place_of_datagram(const dt_packet_record& record, Hop& hop) {
  read_place(record, hop);
  if (record.site == DT_SITE_FORWARD4) hop.via = address_of(record.next_hop, record.next_hop_ipv6 != 0);
}

// Of a datagram.
[[gnu::always_inline]] inline void read_headers(const dt_packet_record& record, Hop& hop) {
  constexpr uint32_t kUdpHeaderSize = 8;
  const auto& fields = record.datagram.fields;
  hop.packet = record.packet;
  hop.leg = leg_of(record.role);
  hop.tuple.src.address.set_ipv4(fields.src);
  hop.tuple.src.port = ntohs(fields.src_port);
  hop.tuple.dst.address.set_ipv4(fields.dst);
  hop.tuple.dst.port = ntohs(fields.dst_port);
  hop.length = ntohs(fields.udp_length) - kUdpHeaderSize;
  hop.ip_id = ntohs(fields.ip_id);
}

bool is_onward(const dt_packet_record& record) {
  return record.type == DT_RECORD_DATAGRAM && record.site < DT_SITE_DELIVER;
}

// Of one packet, whose other fields the kernel has found unchanged.
bool has_same_tuple(const dt_datagram& one, const dt_datagram& other) {
  return one.words[2] == other.words[2] && one.fields.src == other.fields.src;
}

// Nothing past its `datagram` may be read.
const dt_packet_record& record_in(const dt_table_hop& hop) {
  return reinterpret_cast<const dt_packet_record&>(hop);
}

Process process_of(const dt_process& raw) {
  return {raw.pid, std::bit_cast<ShortName>(raw.name), raw.ipc_namespace};
}

// The kernel's records are aligned to eight bytes.
template <typename Record>
const Record* view_as(Bytes bytes, dt_record_type type) {
  return bytes.size() >= sizeof(Record) && bytes[0] == type ? reinterpret_cast<const Record*>(bytes.data())
                                                            : nullptr;
}

SocketEvent socket_event(const dt_socket_record& record) {
  Tuple tuple;
  read_tuple(record.headers, tuple);
  Process process = process_of(record.process);
  process.parent_pid = record.parent_pid;
  return {.action = static_cast<SocketEvent::Action>(record.action),
          .time = time_at(record.time),
          .netns = record.netns,
          .leg = leg_of(record.role),
          .to_dns_port = (record.role & DT_ROLE_DNS) != 0,
          .protocol = static_cast<Protocol>(record.headers.protocol),
          .tuple = tuple,
          .process = process,
          .error = record.error,
          .socket = record.socket,
          .may_be_dns_servers = (record.role & DT_ROLE_HANDSHAKE) != 0};
}

[[gnu::noinline]] void pass_on_icmp(const dt_packet_record& record, const Hop& hop, EventSink& sink) {
  const dt_headers& headers = record.headers;
  const bool ipv6 = (headers.flags & DT_OUTER_IPV6) != 0;
  sink.on_icmp({.packet = record.packet,
                .hop = hop,
                .first_sight = record.first_sight != 0,
                .protocol = static_cast<Protocol>(headers.protocol),
                .icmp = {headers.icmp_type, headers.icmp_code, ipv6},
                .sender = address_of(headers.outer_src, ipv6),
                .dns_id = headers.seq != 0 ? std::optional<uint16_t>(headers.seq >> 16) : std::nullopt});
}

}  // namespace

Decoder::Decoder(const std::map<uint32_t, std::string>& drop_reasons) {
  for (const auto& [number, name] : drop_reasons) reasons_.emplace(number, intern(name));
  for (size_t site = 0; site < kHopHooks.size(); site++)
    datagrams_[site].hop = {.step = kHopHooks[site].step, .function = kHopHooks[site].function()};
}

void Decoder::set_symbols(std::unique_ptr<KernelSymbols> symbols) {
  symbols_ = std::move(symbols);
  functions_.clear();
}

std::string_view Decoder::function_at(uint64_t address) {
  if (const auto known = functions_.find(address); known != functions_.end()) return known->second;
  if (refresh_symbols) refresh_symbols();
  return functions_[address] = intern(symbols_->function_at(address));
}

// Subsystems add reasons of their own, which stay numbers.
std::string_view Decoder::reason_name(uint32_t reason) {
  if (reasons_.empty()) return {};
  const auto [entry, added] = reasons_.try_emplace(reason);
  if (added) entry->second = intern(std::to_string(reason));
  return entry->second;
}

void Decoder::decode(Bytes record, EventSink& sink) {
  if (const auto* datagram = view_as<dt_packet_record>(record, DT_RECORD_DATAGRAM)) {
    decode({reinterpret_cast<const dt_table_hop*>(datagram), 1}, sink);
  } else if (const auto* packet = view_as<dt_packet_record>(record, DT_RECORD_PACKET)) {
    if (packet->site < DT_SITE_COUNT) on_packet(*packet, record.subspan(sizeof(*packet)), sink);
  } else if (const auto* bytes = view_as<dt_bytes_record>(record, DT_RECORD_BYTES)) {
    on_bytes(*bytes);
  } else if (const auto* socket = view_as<dt_socket_record>(record, DT_RECORD_SOCKET)) {
    sink.on_socket(socket_event(*socket));
  } else if (const auto* encrypted = view_as<dt_packet_record>(record, DT_RECORD_ENCRYPTED_DROP)) {
    on_encrypted_drop(*encrypted, sink);
  } else if (const auto* filter = view_as<dt_filter_record>(record, DT_RECORD_FILTER)) {
    sink.on_filter({filter->packet, filter->path});
  } else if (const auto* rule = view_as<dt_rule_record>(record, DT_RECORD_RULE_PATH)) {
    on_rule(*rule, sink);
  } else if (const auto* detail = view_as<dt_detail_record>(record, DT_RECORD_DETAIL)) {
    on_detail(*detail, sink);
  } else if (const auto* query = view_as<dt_query>(record, DT_RECORD_QUERY)) {
    sink.on_paired_query(decode_paired_query(*query));
  }
}

void Decoder::on_encrypted_drop(const dt_packet_record& record, EventSink& sink) {
  const dt_headers& headers = record.headers;
  if (record.site != DT_SITE_DROP || !is_encrypted(Tunnel{headers.tunnel})) return;
  EncryptedDrop event{.more_follow = record.more_follow != 0};
  fill_hop(record, event.hop);
  describe_end(record, event.hop);
  event.hop.tuple = {{address_of(headers.outer_src, event.hop.via.is_ipv6())},
                     {event.hop.via, ntohs(headers.dst_port)}};
  sink.on_encrypted_drop(event);
}

void Decoder::on_detail(const dt_detail_record& record, EventSink& sink) {
  const size_t size = std::min<size_t>(record.size, DT_DETAIL_SIZE);
  DetailEvent event{.packet = record.packet,
                    .time = time_at(record.time),
                    .ethernet = record.detail == DT_DETAIL_ETHERNET_HEADERS,
                    .payload_size = record.payload_size};
  if (record.detail != DT_DETAIL_STACK)
    event.headers = {reinterpret_cast<const uint8_t*>(record.bytes), size};
  for (size_t i = 0; record.detail == DT_DETAIL_STACK && i < size / sizeof(uint64_t); i++) {
    // A return address may lie just past its function.
    const std::string_view function = function_at(record.bytes[i] - 1);
    const bool is_tracing =
        event.stack.empty() && (contains(function, "bpf_") || contains(function, "trace"));
    // A hook on a function's return adds a frame in a trampoline, which lies among our own programs, and then
    // the function again.
    const bool is_ours = function.empty() || function.starts_with("bpf_trampoline") ||
                         (function.starts_with("bpf_prog_") && !function.starts_with("bpf_prog_run"));
    if (!is_ours && !is_tracing && (event.stack.empty() || event.stack.back() != function))
      event.stack.push_back(function);
  }
  sink.on_detail(event);
}

void Decoder::on_rule(const dt_rule_record& record, EventSink& sink) {
  std::string chain(bounded_string(record.chain, sizeof(record.chain)));
  if (record.step == DT_RULE_JUMP) {
    if (jumps_.size() >= kMostJumps) jumps_.pop_back();
    jumps_.push_front({record.path, record.jump, std::move(chain)});
    return;
  }
  RulePath path{.netns = record.netns,
                .table = {record.step == DT_RULE_LEGACY ? Engine::legacy : Engine::nft, record.family,
                          std::string(bounded_string(record.table, sizeof(record.table)))},
                .hook = static_cast<NetfilterHook>(record.hook),
                .by_rule = record.by_rule != 0,
                .rule_handle = record.rule_handle,
                .policy_drops = record.policy_drops != 0,
                .guessed_layout = record.guessed_layout != 0};
  if (record.step == DT_RULE_NFT) path.chains.push_back(std::move(chain));
  for (uint8_t jump = 0; jump < record.jump; jump++) {
    // Two CPUs may describe one path at once, so the names stay for the second.
    const Jump* named =
        first_of(jumps_, [&](const Jump& each) { return each.path == record.path && each.number == jump; });
    if (named != nullptr) path.chains.push_back(named->chain);
  }
  sink.on_rule_path(record.path, path);
}

void Decoder::on_bytes(const dt_bytes_record& record) {
  // Only payloads whose packet record was lost pile up.
  if (waiting_ == kMostWaitingPayloads) waiting_ = 0;
  size_t index = 0;
  while (index < waiting_ && payloads_[index].packet != record.packet) index++;
  if (index == waiting_) {
    if (payloads_.size() == waiting_++) payloads_.emplace_back();
    payloads_[index].packet = record.packet;
    payloads_[index].bytes.clear();
  }
  std::vector<uint8_t>& bytes = payloads_[index].bytes;
  if (record.offset == 0) bytes.clear();
  if (record.offset != bytes.size()) return;
  bytes.insert(bytes.end(), record.bytes, record.bytes + std::min<size_t>(record.size, DT_CHUNK_SIZE));
}

// Sets all but what describe_end() does.
inline void Decoder::fill_hop(const dt_packet_record& record, Hop& hop) {
  const dt_headers& headers = record.headers;
  const Hook& site = kHopHooks[record.site];
  read_place(record, hop);
  hop.packet = record.packet;
  hop.leg = leg_of(record.role);
  hop.step = site.step;
  hop.tunnel = static_cast<Tunnel>(headers.tunnel);
  read_tuple(headers, hop.tuple);
  hop.function = site.function();
  hop.handover = site.handover;
  hop.fragment = (headers.flags & DT_FRAGMENT) != 0;
  hop.length = headers.payload_size;
  hop.ip_id = ntohs(headers.ip_id);
  hop.outer_id_or_target = record.outer_id;

  if (site.has_next_hop && (hop.tunnel == Tunnel::none || site.step == Step::neighbour)) {
    hop.via = address_of(record.next_hop, record.next_hop_ipv6 != 0);
  } else if (hop.tunnel != Tunnel::none) {
    hop.via = address_of(headers.outer_dst, (headers.flags & DT_OUTER_IPV6) != 0);
  } else {
    hop.via = {};
  }
}

void Decoder::describe_end(const dt_packet_record& record, Hop& hop) {
  const dt_details& details = record.details;
  if (hop.step == Step::hook || hop.step == Step::drop) hop.function = function_at(record.drop.location);
  if (hop.step == Step::deliver || hop.step == Step::reject) hop.limit = details.limit;
  if (hop.step == Step::reject || hop.step == Step::drop) hop.length = details.length;
  if (hop.step == Step::reject)
    hop.rejection = {details.reject_type, details.reject_code, record.site == DT_SITE_REJECT6};
  if (hop.step != Step::drop) return;
  hop.mac = {};
  if (hop.has(Note::other_host)) std::copy_n(details.mac, hop.mac.size(), hop.mac.begin());
  std::copy_n(details.tc_words, hop.tc_words.size(), hop.tc_words.begin());
  hop.vni = details.vni;
  hop.has_twin = record.type != DT_RECORD_ENCRYPTED_DROP && record.has_twin != 0;
  hop.reason = reason_name(record.drop.reason);
  drops_.classify(hop);
  // IPv4 stores the error as a positive number, IPv6 as a negative one.
  hop.route_error = static_cast<int16_t>(std::abs(record.drop.route_error));
}

inline Bytes Decoder::take_payload(PacketId packet) {
  for (size_t i = 0; i < waiting_; i++) {
    if (payloads_[i].packet != packet) continue;
    if (i != --waiting_) std::swap(payloads_[i], payloads_[waiting_]);
    return payloads_[waiting_].bytes;
  }
  return {};
}

inline void Decoder::pass_on(const dt_packet_record& record, Bytes own_bytes, PacketEvent& event,
                             EventSink& sink) {
  const dt_headers& headers = record.headers;
  if ((headers.flags & DT_ICMP_ERROR) != 0) return pass_on_icmp(record, event.hop, sink);
  event.packet = record.packet;
  event.first_sight = record.first_sight != 0;
  event.kind = (record.role & DT_ROLE_DNS) != 0 ? Kind::dns : Kind::probe;
  event.protocol = static_cast<Protocol>(headers.protocol);
  event.tcp = {headers.seq, headers.ack, headers.tcp_flags};
  event.payload_size = headers.payload_size;
  event.payload = own_bytes.empty()
                      ? take_payload(record.packet)
                      : own_bytes.first(std::min<size_t>(own_bytes.size(), headers.payload_size));
  sink.on_packet(event);
}

// The kernel sends these only from sites on the way and at delivery, and only after a packet's bytes.
void Decoder::on_datagram(const dt_packet_record& record, EventSink& sink) {
  if (record.type != DT_RECORD_DATAGRAM || record.site >= DT_SITE_COUNT) return;
  PacketEvent& event = datagrams_[record.site];
  read_headers(record, event.hop);
  read_place_of_datagram(record, event.hop);
  if (record.site == DT_SITE_DELIVER) event.hop.limit = record.details.limit;
  event.packet = record.packet;
  event.nat_path = record.details.nat_path;
  event.payload_size = event.hop.length;
  sink.on_packet(event);
}

// Returns how many of the first hops it took. Those differ only in their places, so the rest is read once.
size_t Decoder::append_onward(std::span<const dt_table_hop> hops, std::vector<Hop>& path) {
  const dt_packet_record& first = record_in(hops.front());
  read_headers(first, onward_);
  if (onward_.leg != path.back().leg || (onward_.leg == Leg::request && onward_.tuple != path.back().tuple))
    return 0;
  const PacketId packet = first.packet;
  const dt_datagram headers = first.datagram;
  auto next = hops.begin();
  for (; next != hops.end() && path.size() != path.capacity(); ++next) {
    const dt_packet_record& record = record_in(*next);
    if (!is_onward(record) || record.packet != packet || !has_same_tuple(record.datagram, headers)) break;
    const Hop& site = datagrams_[record.site].hop;
    Hop& hop = path.emplace_back(onward_);
    hop.step = site.step;
    hop.function = site.function;
    read_place_of_datagram(record, hop);
  }
  return next - hops.begin();
}

void Decoder::decode(std::span<const dt_table_hop> hops, EventSink& sink) {
  if (hops.empty()) return;
  latest_time_ = time_at(record_in(hops.back()).time);
  const EventSink::AddHops add = [&](std::vector<Hop>& path) {
    hops = hops.subspan(append_onward(hops, path));
  };
  while (!hops.empty()) {
    const size_t left = hops.size();
    const dt_packet_record& record = record_in(hops.front());
    if (is_onward(record)) sink.extend_path(record.packet, add);
    if (hops.size() != left) continue;
    on_datagram(record, sink);
    hops = hops.subspan(1);
  }
}

void Decoder::on_packet(const dt_packet_record& record, Bytes own_bytes, EventSink& sink) {
  latest_time_ = time_at(record.time);
  const Step step = kHopHooks[record.site].step;
  // Clearing an event costs as much as filling it, so each site keeps one, in which it always sets the same
  // fields.
  PacketEvent& event = events_[record.site];
  fill_hop(record, event.hop);
  if (ends_path(step) || step == Step::hook) describe_end(record, event.hop);
  if (step == Step::hook) return sink.on_detail({record.packet, event.hop.time, &event.hop});
  if (step != Step::send) {
    event.nat_path = record.details.nat_path;
  } else {
    event.process = record.process.pid != 0 ? process_of(record.process) : Process();
  }
  pass_on(record, own_bytes, event, sink);
}

}  // namespace dnstrace
