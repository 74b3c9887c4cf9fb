#include "traffic.h"

#include <algorithm>
#include <utility>

#include "samples.h"

namespace dnstrace {
namespace {

constexpr uint8_t kFin = 0x01;
constexpr uint8_t kSyn = 0x02;
constexpr uint8_t kReset = 0x04;
constexpr uint8_t kAck = 0x10;
constexpr NetnsId kOtherPod = 4;

size_t index_of(Leg leg) {
  return static_cast<size_t>(leg);
}

std::vector<uint8_t> bytes_in(std::string_view text) {
  return {text.begin(), text.end()};
}

}  // namespace

Time Traffic::write(std::variant<PacketEvent, SocketEvent> event, Time after, Payload payload) {
  const Time time = after + 1us * (1 + below(100));
  auto* packet = std::get_if<PacketEvent>(&event);
  (packet != nullptr ? packet->hop.time : std::get<SocketEvent>(event).time) = time;
  // Now and then an interrupt comes between the clock and the ring.
  const Time written = time + 1us * below(one_in(20) ? 3000 : 20);
  records_.push_back({written, event, std::move(payload)});
  return written;
}

Time Traffic::call(SocketEvent::Action action, Time time) {
  if (talk_.client == 0) return time;
  return write(SocketEvent{.action = action,
                           .netns = talk_.client,
                           .to_dns_port = talk_.kind == Kind::dns,
                           .protocol = Protocol::tcp,
                           .tuple = talk_.asked,
                           .process = {77, ShortName::of(talk_.kind == Kind::dns ? "app" : "kubelet")}},
               time);
}

std::vector<Traffic::Stop> Traffic::path_of(Leg leg) const {
  using enum Step;
  const NetnsId from = leg == Leg::request ? talk_.client : talk_.server;
  const NetnsId to = leg == Leg::request ? talk_.server : talk_.client;
  // The node's end of a pod's veth has a number of its own.
  const auto device_to = [](NetnsId netns) {
    return netns == 0 ? kUplink : netns == kClientPod ? kClientVeth : 10 + netns;
  };
  std::vector<Stop> path;
  if (from != 0) path.push_back({send, from});
  if (from != 0 && from != kNode) path.push_back({transmit, from, 2});
  if (from != kNode) path.push_back({receive, kNode, device_to(from)});
  if (from != kNode && to != kNode) path.push_back({forward, kNode});
  if (to != kNode) path.push_back({transmit, kNode, device_to(to)});
  if (to != 0 && to != kNode) path.push_back({receive, to, 2});
  if (to != 0) path.push_back({deliver, to});
  return path;
}

// A bridge gives another pod a copy, which that pod drops.
void Traffic::flood(PacketEvent copy, const Payload& payload, Time time) {
  copy.packet = copy.hop.packet = ++last_packet_;
  for (const Stop& stop : {Stop{Step::transmit, kNode, 10 + kOtherPod}, Stop{Step::receive, kOtherPod, 2},
                           Stop{Step::drop, kOtherPod, 2}}) {
    copy.first_sight = stop.step == Step::transmit;
    copy.hop.step = stop.step;
    copy.hop.netns = stop.netns;
    copy.hop.ifindex = stop.ifindex;
    if (stop.step == Step::drop) copy.hop.notes = static_cast<uint8_t>(Note::other_host);
    time = write(copy, time, copy.first_sight ? payload : Payload());
  }
}

Time Traffic::carry(Leg leg, TcpHeader tcp, const Payload& payload, Time time, bool dropped) {
  const bool is_request = leg == Leg::request;
  PacketEvent event{.packet = ++last_packet_,
                    .first_sight = true,
                    .kind = talk_.kind,
                    .protocol = talk_.protocol,
                    .hop = {.leg = leg, .tuple = is_request ? talk_.asked : talk_.translated.reversed()},
                    .tcp = tcp,
                    .payload_size = static_cast<uint32_t>(payload.size())};
  const auto sight = [&](const Stop& stop) {
    event.hop.step = stop.step;
    event.hop.netns = stop.netns;
    event.hop.ifindex = stop.ifindex;
    event.hop.packet = event.packet;
    time = write(event, time, event.first_sight ? payload : Payload());
    event.first_sight = false;
  };
  for (const Stop& stop : path_of(leg)) {
    if (stop.step == Step::forward) event.hop.tuple = is_request ? talk_.translated : talk_.asked.reversed();
    const bool leaves_node = stop.step == Step::transmit && stop.netns == kNode;
    const bool floods = leaves_node && one_in(4);
    if (floods && !dropped) flood(event, payload, time);
    // A wire or a bridge may hand the packet on in a new buffer.
    if (!event.first_sight && !dropped && (floods || (stop.step == Step::receive && one_in(3)))) {
      event.packet = ++last_packet_;
      event.first_sight = true;
    }
    sight(stop);
    if (dropped && stop.netns == kNode) {
      event.hop.reason = "NETFILTER_DROP";
      sight({Step::drop, kNode, stop.ifindex});
      return time;
    }
  }
  const Time arrived = time;
  if (talk_.protocol == Protocol::tcp && event.hop.step == Step::deliver && one_in(4)) {
    // A socket frees what it has taken through the tracepoint of drops.
    event.hop.reason = "TCP_OLD_DATA";
    event.hop.function = "tcp_data_queue";
    sight({Step::drop, event.hop.netns});
  }
  return arrived;
}

Time Traffic::send_flags(Leg leg, uint8_t flags, Time time, bool dropped) {
  const size_t own = index_of(leg);
  const TcpHeader tcp{talk_.next_seq[own], talk_.received[own], flags};
  talk_.received[1 - own] = talk_.next_seq[own] += tcp.syn() || tcp.fin() ? 1 : 0;
  if (dropped) carry(leg, tcp, {}, time + 1s, true);
  return carry(leg, tcp, {}, time, dropped);
}

// The segments race each other, and some are sent again though they did arrive.
Time Traffic::send_data(Leg leg, const Payload& bytes, Time time) {
  const size_t own = index_of(leg);
  Time arrived = time;
  for (auto begin = bytes.begin(); begin != bytes.end();) {
    const auto end = one_in(2) ? bytes.end() : begin + 1 + below(bytes.end() - begin);
    const Payload segment(std::exchange(begin, end), end);
    const TcpHeader tcp{talk_.next_seq[own], talk_.received[own], kAck};
    talk_.next_seq[own] += segment.size();
    const size_t first = records_.size();
    arrived = std::max(arrived, carry(leg, tcp, segment, time, drops(leg)));
    // One socket sends in order. Another node's segments may come in any.
    if ((leg == Leg::request ? talk_.client : talk_.server) != 0) time = records_[first].written;
    if (drops(leg) || one_in(6))
      carry(leg, tcp, segment, records_[first].written + 1ms * below(250), drops(leg));
  }
  if (drops(leg)) return arrived;
  talk_.received[1 - own] = talk_.next_seq[own];
  if (one_in(2)) send_flags(leg == Leg::request ? Leg::reply : Leg::request, kAck, arrived);
  return arrived;
}

// The C library asks for both families at once, from one port.
size_t Traffic::ask_over_udp(Time time) {
  const size_t count = talk_.fault == Fault::none ? 1 + below(2) : 1;
  for (size_t id = 0; id < count; id++) {
    const Time asked = carry(Leg::request, {}, dns_query(id), time, drops(Leg::request));
    if (!drops(Leg::request))
      carry(Leg::reply, {}, dns_reply(id), asked + 1ms * below(30), drops(Leg::reply));
  }
  return count;
}

// Some rounds of pipelined queries, which are answered in reverse.
size_t Traffic::ask_over_tcp(Time& time) {
  const bool healthy = talk_.fault == Fault::none;
  uint16_t count = 0;
  for (size_t rounds = healthy ? 1 + below(3) : 1; rounds > 0; rounds--) {
    if (count > 0) time += 1ms * below(300);
    Payload queries;
    Payload replies;
    for (size_t left = healthy ? 1 + below(2) : 1; left > 0; left--) {
      const Payload query = framed(dns_query(++count));
      const Payload reply = framed(dns_reply(count));
      queries.insert(queries.end(), query.begin(), query.end());
      replies.insert(replies.begin(), reply.begin(), reply.end());
    }
    time = send_data(Leg::request, queries, time);
    if (!drops(Leg::request)) time = send_data(Leg::reply, replies, time + 1ms * below(30));
  }
  return count;
}

size_t Traffic::connect(Talk talk, Time time) {
  // Some streams wrap around.
  for (uint32_t& seq : talk_.next_seq) seq = one_in(3) ? -below(40) : random_();
  const Time deadline = time + (talk == Talk::tcp_dns ? 6s : 2s);
  size_t count = 1;
  time = send_flags(Leg::request, kSyn, call(SocketEvent::Action::connect, time), talk_.fault == Fault::syn);
  if (talk_.fault != Fault::syn)
    time = send_flags(Leg::reply, kSyn | kAck, time, talk_.fault == Fault::syn_ack);
  if (talk_.fault != Fault::syn && talk_.fault != Fault::syn_ack) {
    send_flags(Leg::request, kAck, time);
    if (talk == Talk::tcp_dns) count = ask_over_tcp(time);
    if (talk == Talk::http_probe) {
      time = send_data(Leg::request, bytes_in("GET /ready HTTP/1.1\r\nUser-Agent: kube-probe/1.34\r\n\r\n"),
                       time);
      if (!drops(Leg::request))
        time = send_data(Leg::reply, bytes_in("HTTP/1.1 200 OK\r\n\r\n"), time + 1ms * below(30));
    }
  }
  time = call(SocketEvent::Action::close, talk_.fault == Fault::none ? time : deadline);
  if (talk_.fault != Fault::none) return count;
  if (one_in(3)) {
    send_flags(Leg::request, kReset | kAck, time);
  } else {
    send_flags(Leg::request, kAck,
               send_flags(Leg::reply, kFin | kAck, send_flags(Leg::request, kFin | kAck, time)));
  }
  return count;
}

size_t Traffic::add(Talk talk, uint16_t client_port, Time start, Fault fault) {
  talk_ = {.protocol = talk == Talk::udp_dns ? Protocol::udp : Protocol::tcp, .fault = fault};
  if (talk == Talk::http_probe || talk == Talk::tcp_probe) {
    talk_.kind = Kind::probe;
    talk_.client = kNode;
    talk_.server = kServerPod;
    talk_.asked = talk_.translated = {{ip("10.0.0.1"), client_port}, endpoint("10.244.1.9:8080")};
  } else {
    const uint32_t layout = below(3);
    talk_.client = layout == 1 ? 0 : kClientPod;
    talk_.server = layout == 2 ? 0 : kServerPod;
    talk_.asked = {{ip(talk_.client != 0 ? "10.244.1.5" : "10.244.2.5"), client_port},
                   endpoint("10.96.0.10:53")};
    talk_.translated = {talk_.asked.src, endpoint(talk_.server != 0 ? "10.244.1.9:53" : "10.244.2.9:53")};
  }
  return talk == Talk::udp_dns ? ask_over_udp(start) : connect(talk, start);
}

std::vector<Traffic::Record> Traffic::ring() const {
  std::vector<Record> ring = records_;
  std::stable_sort(ring.begin(), ring.end(),
                   [](const Record& left, const Record& right) { return left.written < right.written; });
  return ring;
}

}  // namespace dnstrace
