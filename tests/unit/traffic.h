// Makes up the events of many conversations at once, in an order that a ring shared by CPUs could give.
#pragma once

#include <random>
#include <variant>

#include "fake_node.h"

namespace dnstrace {

enum class Talk : uint8_t { udp_dns, tcp_dns, http_probe, tcp_probe };
// The packet of a conversation that the node drops, each time that it is sent.
enum class Fault : uint8_t { none, syn, syn_ack, request, reply };

class Traffic {
 public:
  struct Record {
    Time written{};  // a hook reads the clock first, so the ring is not quite in the order of time
    std::variant<PacketEvent, SocketEvent> event;
    std::vector<uint8_t> payload;
  };

  explicit Traffic(uint32_t seed) : random_(seed) {}

  // The standard's distributions differ from one library to the next, and a seed must not.
  uint32_t below(size_t limit) { return random_() % limit; }
  bool one_in(size_t count) { return below(count) == 0; }

  // Returns how many exchanges it has. A conversation with a fault has one.
  size_t add(Talk talk, uint16_t client_port, Time start, Fault fault = Fault::none);
  // What one record led to is always behind it. All else interleaves.
  std::vector<Record> ring() const;

 private:
  struct Stop {
    Step step;
    NetnsId netns;
    uint32_t ifindex = 0;
  };
  struct Conversation {
    Kind kind = Kind::dns;
    Protocol protocol = Protocol::udp;
    Tuple asked;
    Tuple translated;
    NetnsId client = 0;  // either is zero on another node
    NetnsId server = 0;
    Fault fault = Fault::none;
    std::array<uint32_t, 2> next_seq{};  // by leg
    std::array<uint32_t, 2> received{};
  };
  using Payload = std::vector<uint8_t>;

  // Each of these takes the time at which to begin, and returns when it is done.
  Time write(std::variant<PacketEvent, SocketEvent> event, Time after, Payload payload = {});
  Time call(SocketEvent::Action action, Time time);
  Time carry(Leg leg, TcpHeader tcp, const Payload& payload, Time time, bool dropped);
  Time send_flags(Leg leg, uint8_t flags, Time time, bool dropped = false);
  Time send_data(Leg leg, const Payload& bytes, Time time);

  std::vector<Stop> path_of(Leg leg) const;
  void flood(PacketEvent copy, const Payload& payload, Time time);
  bool drops(Leg leg) const { return talk_.fault == (leg == Leg::request ? Fault::request : Fault::reply); }
  size_t ask_over_udp(Time time);
  size_t ask_over_tcp(Time& time);
  size_t connect(Talk talk, Time time);

  std::mt19937 random_;
  std::vector<Record> records_;
  Conversation talk_;
  PacketId last_packet_ = 0;
};

}  // namespace dnstrace
