// Healthy traffic, told in every way that a ring buffer may tell it, must never be said to have been dropped.
#include <deque>
#include <random>

#include "story.h"

namespace dnstrace {
namespace {

constexpr int kSeeds = 8;
constexpr uint16_t kQueries = 50;

class Disorder : public Story, public testing::WithParamInterface<int> {
 protected:
  struct Sighting {
    PacketEvent event;
    std::vector<uint8_t> payload;
  };

  // Each packet's sightings, in its own order. A wire gives each leg a second buffer.
  std::vector<std::vector<Sighting>> healthy_packets() {
    std::vector<std::vector<Sighting>> packets;
    const auto add = [&](Leg leg, uint16_t id, const Tuple& tuple,
                         std::initializer_list<std::pair<Step, NetnsId>> steps) {
      std::vector<Sighting>& own = packets.emplace_back();
      const std::vector<uint8_t> bytes = leg == Leg::request ? dns_query(id) : dns_reply(id);
      PacketEvent event = packet(tuple, leg, bytes);
      for (const auto& [step, netns] : steps) {
        event.hop.time = now += 10us;
        event.hop.step = step;
        event.hop.netns = netns;
        own.push_back({event, event.first_sight ? bytes : std::vector<uint8_t>()});
        event.first_sight = false;
      }
    };
    using enum Step;
    for (uint16_t id = 1; id <= kQueries; id++) {
      const Tuple flow{{asked.src.address, static_cast<uint16_t>(asked.src.port + id % 3)}, translated.dst};
      add(Leg::request, id, flow,
          {{send, kClientPod},
           {transmit, kClientPod},
           {receive, kNode},
           {forward, kNode},
           {transmit, kNode}});
      add(Leg::request, id, flow, {{receive, kServerPod}, {deliver, kServerPod}});
      add(Leg::reply, id, flow.reversed(),
          {{send, kServerPod}, {transmit, kServerPod}, {receive, kNode}, {transmit, kNode}});
      add(Leg::reply, id, flow.reversed(), {{receive, kClientPod}, {deliver, kClientPod}});
    }
    return packets;
  }

  // Exchanges interleave at random, as they do from several CPUs.
  std::vector<Sighting> interleaved() {
    std::vector<std::deque<Sighting>> queries(kQueries);
    size_t index = 0;
    for (const std::vector<Sighting>& own : healthy_packets()) {
      std::deque<Sighting>& query = queries[index++ / 4];
      query.insert(query.end(), own.begin(), own.end());
    }
    std::vector<Sighting> all;
    while (!queries.empty()) {
      const auto next = queries.begin() + static_cast<ptrdiff_t>(random() % queries.size());
      all.push_back(next->front());
      next->pop_front();
      if (next->empty()) queries.erase(next);
    }
    return all;
  }

  void tell(Sighting sighting) {
    sighting.event.payload = sighting.payload;
    correlator.on_packet(sighting.event);
  }

  std::mt19937 random{static_cast<uint32_t>(GetParam())};
};

TEST_P(Disorder, InterleavedAndDuplicatedEventsAreAllAnswered) {
  for (Sighting sighting : interleaved()) {
    tell(sighting);
    sighting.event.first_sight = false;
    if (random() % 5 == 0) tell(sighting);
  }
  EXPECT_EQ(verdicts(), std::vector<std::string>(kQueries, "answered"));
}

TEST_P(Disorder, LostEventsGiveNoCause) {
  uint64_t lost = 0;
  for (const Sighting& sighting : interleaved())
    random() % 8 == 0 ? static_cast<void>(lost++) : tell(sighting);
  correlator.on_loss(now, lost);
  EXPECT_THAT(verdicts(), testing::AllOf(testing::Each(testing::AnyOf("answered", "unknown")),
                                         testing::Contains("unknown")));
}

INSTANTIATE_TEST_SUITE_P(Seed, Disorder, testing::Range(0, kSeeds));

}  // namespace
}  // namespace dnstrace
