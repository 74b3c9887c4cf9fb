// Healthy traffic, told in every way that a ring buffer may tell it, must never be said to have been dropped.
#include "pipeline_fixture.h"
#include "traffic.h"

namespace dnstrace {
namespace {

using testing::AnyOf;
using testing::Contains;
using testing::Each;

constexpr int kSeeds = 8;
constexpr uint16_t kConversations = 16;
constexpr std::array kTalks{Talk::udp_dns, Talk::tcp_dns, Talk::http_probe, Talk::tcp_probe};

class Disorder : public PipelineFixture, public testing::WithParamInterface<int> {
 protected:
  using Outcomes = std::map<uint16_t, std::vector<std::string>>;  // by the client's port
  using Filter = std::function<bool(const Traffic::Record&)>;

  Disorder() {
    node.with_pod(ip("10.244.1.9"));
    for (uint16_t i = 0; i < kConversations; i++) {
      const uint16_t port = 40000 + i;
      expected[port].assign(traffic.add(kTalks[i % kTalks.size()], port, soon()), "answered");
    }
  }

  Time soon() { return start + 1us * traffic.below(20000); }

  // One of each fault that each kind of conversation can have.
  void add_drops(Duration delay) {
    uint16_t port = 50000;
    for (const Talk talk : kTalks) {
      for (const Fault fault : {Fault::syn, Fault::syn_ack, Fault::request, Fault::reply}) {
        const bool in_handshake = fault == Fault::syn || fault == Fault::syn_ack;
        if (talk == (in_handshake ? Talk::udp_dns : Talk::tcp_probe)) continue;
        traffic.add(talk, ++port, soon() + delay, fault);
        expected[port] = {"dropped"};
      }
    }
  }

  // As the tracer polls: losses are announced before the tick, which lags behind the ring.
  void poll_until(Time time) {
    while (now + 50ms <= time) {
      now += 50ms;
      if (lost > 0) pipeline.on_loss(now, std::exchange(lost, 0));
      pipeline.on_tick(now - 20ms);
    }
  }

  void play(const Filter& is_lost = {}, bool repeats = false) {
    // A payload is a record of its own, which the decoder gives to the packet's next one.
    std::map<PacketId, std::vector<uint8_t>> payloads;
    for (Traffic::Record& record : traffic.ring()) {
      poll_until(record.written);
      const auto survives = [&] {
        const bool gone = is_lost && is_lost(record);
        lost += gone ? 1 : 0;
        return !gone;
      };
      auto* packet = std::get_if<PacketEvent>(&record.event);
      if (!record.payload.empty() && survives()) payloads[packet->packet] = record.payload;
      if (!survives()) continue;
      if (packet == nullptr) {
        pipeline.on_socket(std::get<SocketEvent>(record.event));
        continue;
      }
      const auto payload = payloads.extract(packet->packet);
      if (payload) packet->payload = payload.mapped();
      pipeline.on_packet(*packet);
      packet->first_sight = false;
      if (repeats && traffic.one_in(5)) pipeline.on_packet(*packet);
    }
    poll_until(now + 10s);
  }

  // A cause is added unless the exchange was dropped, for which any will do.
  Outcomes outcomes() {
    const std::vector<std::string> words = verdicts();
    Outcomes by_port;
    for (size_t i = 0; i < words.size(); i++) {
      const Exchange& exchange = exchanges[i];
      EXPECT_TRUE(start <= exchange.start && exchange.start <= exchange.end && exchange.end <= now)
          << exchange.client.endpoint.port;
      by_port[exchange.client.endpoint.port].push_back(exchange.outcome == Outcome::dropped ? "dropped"
                                                                                            : words[i]);
    }
    return by_port;
  }

  static void expect_no_failure(const Outcomes& found) {
    // A reply whose arrival was lost is known only by its acknowledgement, which may come after the close.
    for (const auto& [port, words] : found)
      EXPECT_THAT(words, Each(AnyOf("answered", "unknown", "abandoned"))) << port;
  }

  void expect_all_outcomes() {
    Outcomes found = outcomes();
    for (const auto& [port, words] : expected) EXPECT_EQ(found[port], words) << port;
    EXPECT_EQ(found.size(), expected.size());
  }

  const Time start = now;
  Traffic traffic{static_cast<uint32_t>(GetParam())};
  Outcomes expected;
  uint64_t lost = 0;
};

TEST_P(Disorder, InterleavedEventsAndCopiesAreAllAnswered) {
  play();
  expect_all_outcomes();
}

TEST_P(Disorder, RepeatedEventsAreAllAnswered) {
  play({}, true);
  expect_all_outcomes();
}

TEST_P(Disorder, ScatteredLossesGiveNoFailure) {
  play([&](const Traffic::Record&) { return traffic.one_in(4); }, true);
  expect_no_failure(outcomes());
  EXPECT_THAT(verdicts(), Contains("unknown"));
}

// Connections outlive the loss, and their later queries begin after it was announced.
TEST_P(Disorder, ARingThatWasFullForAMomentGivesNoFailure) {
  const Time full = soon();
  const Time emptied = full + 5ms + 1ms * traffic.below(20);
  play([&](const Traffic::Record& record) { return full <= record.written && record.written < emptied; });
  ASSERT_GT(pipeline.lost_events(), 0);
  expect_no_failure(outcomes());
}

TEST_P(Disorder, RealDropsAmongThemAreReported) {
  add_drops(0s);
  play({}, true);
  expect_all_outcomes();
}

TEST_P(Disorder, AnEarlierLossHidesNoDrop) {
  expected.clear();
  add_drops(2s);
  play([&](const Traffic::Record& record) { return record.written < start + 1s && traffic.one_in(4); });
  Outcomes found = outcomes();
  for (const auto& [port, words] : expected) {
    EXPECT_EQ(found[port], words) << port;
    found.erase(port);
  }
  expect_no_failure(found);
}

// DNSTRACE_SEEDS tries more than a check has time for.
int seeds() {
  const char* wanted = std::getenv("DNSTRACE_SEEDS");
  return parse_number<int>(wanted != nullptr ? wanted : "").value_or(kSeeds);
}

INSTANTIATE_TEST_SUITE_P(Seed, Disorder, testing::Range(0, seeds()));

}  // namespace
}  // namespace dnstrace
