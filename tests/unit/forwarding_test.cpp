// A server's own queries, over UDP and TCP: which of them are a loop, and which failures they lie behind.
#include "pipeline_fixture.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;

class ForwardingServer : public PipelineFixture {
 protected:
  static constexpr uint8_t kRefused = 5;
  static constexpr uint32_t kServerPid = 5;

  struct Asked {
    Protocol protocol;
    Tuple tuple;
    NetnsId from;
    NetnsId to;
  };

  ForwardingServer() { node.with_listener({translated.dst, "coredns", kServerPid}); }

  static Process process_in(NetnsId netns) {
    return netns == kServerPod ? Process{kServerPid, ShortName::of("coredns")}
                               : Process{77, ShortName::of("app")};
  }

  void transfer(const Asked& query, Leg leg, TcpHeader header, std::vector<uint8_t> message) {
    const bool is_request = leg == Leg::request;
    if (query.protocol == Protocol::tcp && !message.empty()) message = framed(message);
    PacketEvent event = packet(is_request ? query.tuple : query.tuple.reversed(), leg, std::move(message));
    event.protocol = query.protocol;
    event.process = process_in(query.from);
    if (query.protocol == Protocol::tcp) event.tcp = header;
    step(event, Step::send, is_request ? query.from : query.to);
    step(event, Step::deliver, is_request ? query.to : query.from);
  }

  Asked ask(Protocol protocol, NetnsId from, NetnsId to = kServerPod) {
    const Address source = from == kServerPod ? translated.dst.address : asked.src.address;
    const Endpoint server = to == kServerPod ? translated.dst : endpoint("10.244.0.1:53");
    const Asked query{protocol, {{source, ++port_}, server}, from, to};
    if (protocol == Protocol::tcp) {
      pipeline.on_socket({.time = now,
                          .netns = from,
                          .to_dns_port = true,
                          .protocol = protocol,
                          .tuple = query.tuple,
                          .process = process_in(from)});
      transfer(query, Leg::request, {0, 0, kSyn}, {});
      transfer(query, Leg::reply, {0, 1, kSyn | kAck}, {});
    }
    transfer(query, Leg::request, {1, 1, kAck}, dns_query(1));
    return query;
  }

  static TcpHeader after_query() { return {1, static_cast<uint32_t>(1 + framed(dns_query(1)).size()), kAck}; }
  void answer(const Asked& query, uint8_t rcode) {
    transfer(query, Leg::reply, after_query(), dns_reply(1, rcode));
  }

  const Exchange& verdict_on(const Asked& query) {
    wait(10s);
    const Exchange* found =
        first_of(exchanges, [&](const Exchange& each) { return each.client.endpoint == query.tuple.src; });
    return found != nullptr ? *found : throw std::logic_error("the query had no verdict");
  }

  static constexpr std::array kBoth{Protocol::udp, Protocol::tcp};

 private:
  static constexpr uint8_t kSyn = 0x02;
  static constexpr uint8_t kAck = 0x10;
  uint16_t port_ = 5000;
};

TEST_F(ForwardingServer, ALoopIsFoundOverEitherTransport) {
  for (const Protocol outer : kBoth) {
    for (const Protocol inner : kBoth) {
      const Asked client = ask(outer, kClientPod);
      const Asked again = ask(inner, kServerPod);
      answer(again, kRefused);
      answer(client, kRefused);
      EXPECT_EQ(verdict_on(again).cause(), "forwarding-loop");
      EXPECT_THAT(verdict_on(client).caused_by, ElementsAre(verdict_on(again).id));
    }
  }
}

TEST_F(ForwardingServer, AskingItselfWhatItHasAnsweredIsNoLoop) {
  for (const Protocol protocol : kBoth) {
    answer(ask(protocol, kClientPod), 0);
    const Asked own = ask(protocol, kServerPod);
    answer(own, kRefused);
    EXPECT_EQ(verdict_on(own).cause(), "server-error");
  }
}

TEST_F(ForwardingServer, AnAnswerThatIsReadFurtherOnCountsToo) {
  const Asked client = ask(Protocol::tcp, kClientPod);
  PacketEvent reply = packet(client.tuple.reversed(), Leg::reply, framed(dns_reply(1)));
  reply.protocol = Protocol::tcp;
  reply.tcp = after_query();
  const Bytes paged = std::exchange(reply.payload, {});
  step(reply, Step::send, kServerPod);
  reply.payload = paged;
  step(reply, Step::tc_ingress, kNode);
  step(reply, Step::deliver, kClientPod);
  const Asked own = ask(Protocol::udp, kServerPod);
  answer(own, kRefused);
  EXPECT_EQ(verdict_on(own).cause(), "server-error");
  EXPECT_EQ(verdict_on(client).outcome, Outcome::answered);
}

TEST_F(ForwardingServer, RelaysForSeveralClientsToANeighbourThatHasGoneAreNoChain) {
  // No socket is listed on this port, as when its server has died since.
  translated.dst.port = 5353;
  for (int clients = 0; clients < 4; clients++) {
    ask(Protocol::udp, kClientPod);
    ask(Protocol::udp, kServerPod);
  }
  EXPECT_THAT(verdicts(), testing::Each("unanswered server-silent"));
  EXPECT_EQ(exchanges.size(), 8);
}

TEST_F(ForwardingServer, AnotherClientThatIsRefusedMeanwhileDoesNotHideTheLoop) {
  for (const Protocol protocol : kBoth) {
    ask(Protocol::udp, kClientPod);
    ask(Protocol::udp, kServerPod);
    answer(ask(protocol, kClientPod), kRefused);
    EXPECT_EQ(verdict_on(ask(Protocol::udp, kServerPod)).cause(), "forwarding-loop");
  }
}

TEST_F(ForwardingServer, AnAnswerToAnEarlierClientDoesNotHideTheLoop) {
  const Asked earlier = ask(Protocol::udp, kClientPod);
  ask(Protocol::tcp, kClientPod);
  answer(earlier, kRefused);
  EXPECT_EQ(verdict_on(ask(Protocol::tcp, kServerPod)).cause(), "forwarding-loop");
}

TEST_F(ForwardingServer, ItsOwnQueryDoesNotFollowFromTheOneThatLedToIt) {
  const Asked outer = ask(Protocol::udp, kServerPod);
  const Asked inner = ask(Protocol::udp, kServerPod);
  answer(inner, kRefused);
  answer(outer, kRefused);
  EXPECT_THAT(verdict_on(outer).caused_by, ElementsAre(verdict_on(inner).id));
  EXPECT_THAT(verdict_on(inner).caused_by, ElementsAre());
}

// A check's queries are over by then.
TEST_F(ForwardingServer, AFailureBeforeTheFirstTickWaitsToo) {
  const Asked slow = ask(Protocol::udp, kServerPod, kNode);
  const Asked client = ask(Protocol::tcp, kClientPod);
  answer(client, kRefused);
  EXPECT_THAT(verdict_on(client).caused_by, ElementsAre(verdict_on(slow).id));
}

TEST_F(ForwardingServer, AFailureWaitsForEveryUpstreamQueryThatIsOpen) {
  for (const Protocol protocol : kBoth) {
    const Asked slow = ask(protocol, kServerPod, kNode);
    const Asked client = ask(Protocol::udp, kClientPod);
    answer(client, kRefused);
    answer(ask(protocol, kServerPod, kNode), 0);
    EXPECT_THAT(verdict_on(client).caused_by, ElementsAre(verdict_on(slow).id));
  }
}

}  // namespace
}  // namespace dnstrace
