// DNS over TCP, where some of a connection's events are missing.
#include "pipeline_fixture.h"

namespace dnstrace {
namespace {

class Tcp : public PipelineFixture {
 protected:
  void segment(Leg leg, TcpHeader header, std::vector<uint8_t> bytes = {}) {
    const bool is_request = leg == Leg::request;
    PacketEvent event = packet(is_request ? translated : translated.reversed(), leg, std::move(bytes));
    event.protocol = Protocol::tcp;
    event.tcp = header;
    step(event, Step::send, is_request ? kClientPod : kServerPod);
    step(event, Step::deliver, is_request ? kServerPod : kClientPod);
  }

  static constexpr uint8_t kSyn = 0x02;
  static constexpr uint8_t kAck = 0x10;
  const uint32_t size = framed(dns_query(1)).size();  // a reply's too
};

TEST_F(Tcp, AnUnseenAnswerToTheSynDoesNotMoveTheStart) {
  const Time start = now;
  segment(Leg::request, {0, 0, kSyn});
  segment(Leg::reply, {1, 1, kAck}, {0});
  segment(Leg::request, {1, 2, kAck}, framed(dns_query(1)));
  pipeline.finish(now);
  ASSERT_EQ(exchanges.size(), 1);
  EXPECT_THAT(exchanges[0].start, testing::AllOf(testing::Ge(start), testing::Le(now)));
}

TEST_F(Tcp, AQueryReadFromARetransmissionDoesNotEndBeforeItBegan) {
  segment(Leg::request, {0, 0, kSyn});
  segment(Leg::reply, {0, 1, kSyn | kAck});
  PacketEvent unread = packet(translated.reversed(), Leg::reply, framed(dns_reply(1)));
  unread.protocol = Protocol::tcp;
  unread.tcp = {1, 1 + size, kAck};
  unread.payload = {};
  step(unread, Step::deliver, kClientPod);
  now += 10ms;
  segment(Leg::request, {1, 1, kAck}, framed(dns_query(1)));
  segment(Leg::reply, {1, 1 + size, kAck}, framed(dns_reply(1)));
  ASSERT_THAT(verdicts(), testing::ElementsAre("answered"));
  EXPECT_GE(exchanges[0].end, exchanges[0].start);
  EXPECT_GE(exchanges[0].latency, 0s);
}

TEST_F(Tcp, AFloodOfPipelinedQueriesPushesOutTheOldestAsUnknown) {
  constexpr size_t kQueriesEach = 100;
  constexpr size_t kConnections = 2 * TcpTracker::kMostWeight / kQueriesEach;
  std::vector<uint8_t> queries;
  for (size_t id = 0; id < kQueriesEach; id++) {
    const std::vector<uint8_t> query = framed(dns_query(id));
    queries.insert(queries.end(), query.begin(), query.end());
  }
  for (size_t count = 0; count < kConnections; count++) {
    translated.src.port++;
    segment(Leg::request, {1, 1, kAck}, queries);
  }
  EXPECT_LE(kConnections * kQueriesEach - exchanges.size(), TcpTracker::kMostWeight);
  EXPECT_THAT(exchanges, testing::Each(testing::Field(&Exchange::outcome, Outcome::unknown)));
  EXPECT_THAT(pipeline.blind_spots(), testing::ElementsAre(testing::HasSubstr("33,100 exchanges: too many")));
}

TEST_F(Tcp, AConnectionIsReadAgainAfterAReplyWentUnseen) {
  segment(Leg::request, {0, 0, kSyn});
  segment(Leg::reply, {0, 1, kSyn | kAck});
  for (uint32_t id = 0; id < 3; id++) {
    segment(Leg::request, {1 + id * size, 1 + id * size, kAck}, framed(dns_query(id)));
    if (id == 0) {
      pipeline.on_loss(now, 2);
    } else {
      segment(Leg::reply, {1 + id * size, 1 + (id + 1) * size, kAck}, framed(dns_reply(id)));
    }
    segment(Leg::request, {1 + (id + 1) * size, 1 + (id + 1) * size, kAck});
    wait(1s);
  }
  EXPECT_THAT(verdicts(), testing::UnorderedElementsAre("unknown", "unknown", "answered"));
}

}  // namespace
}  // namespace dnstrace
