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

  Process process_in(NetnsId netns) const {
    return netns == kServerPod ? sender : Process{77, ShortName::of("app")};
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
  Process sender{kServerPid, ShortName::of("coredns")};  // in the server's pod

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
  for (const int burst : {1, 1, 1, 1, 4}) {
    for (const NetnsId from : {kClientPod, kServerPod}) {
      for (int each = 0; each < burst; each++) ask(Protocol::udp, from);
    }
  }
  EXPECT_THAT(verdicts(), testing::Each("unanswered server-silent"));
  EXPECT_EQ(exchanges.size(), 16);
}

// As with serve_stale or prefetch.
TEST_F(ForwardingServer, RefreshesForClientsThatItHasAnsweredAreNoChain) {
  translated.dst.port = 5353;
  for (const int burst : {1, 1, 1, 1, 4}) {
    for (int each = 0; each < burst; each++) answer(ask(Protocol::udp, kClientPod), 0);
    for (int each = 0; each < burst; each++) ask(Protocol::udp, kServerPod);
  }
  const auto all = verdicts();
  EXPECT_EQ(std::ranges::count(all, "unanswered server-silent"), 8);
  EXPECT_EQ(std::ranges::count(all, "answered"), 8);
}

TEST_F(ForwardingServer, ClientsOfLongAgoDoNotHideALoop) {
  for (int each = 0; each < 10; each++) answer(ask(Protocol::udp, kClientPod), 0);
  wait(10s);
  for (int turns = 0; turns < 3; turns++) ask(Protocol::udp, kServerPod);
  EXPECT_EQ(verdict_on(ask(Protocol::udp, kServerPod)).cause(), "forwarding-loop");
}

TEST_F(ForwardingServer, OnlyTheRecentClientsOfABusyNameDelayTheFindingOfALoop) {
  for (int seconds = 0; seconds < 100; seconds++) {
    answer(ask(Protocol::udp, kClientPod), 0);
    wait(1s);
  }
  for (int turns = 0; turns < 12; turns++) ask(Protocol::udp, kServerPod);
  EXPECT_EQ(verdict_on(ask(Protocol::udp, kServerPod)).cause(), "forwarding-loop");
}

TEST_F(ForwardingServer, SlowRelaysToANeighbourThatHasGoneAreNoChainWheneverTheyCome) {
  translated.dst.port = 5353;
  for (int rounds = 0; rounds < 10; rounds++) {
    for (int each = 0; each < 4; each++) ask(Protocol::udp, kClientPod);
    wait(3s);
    for (int each = 0; each < 4; each++) ask(Protocol::udp, kServerPod);
  }
  EXPECT_THAT(verdicts(), testing::Each("unanswered server-silent"));
  EXPECT_EQ(exchanges.size(), 80);
}

TEST_F(ForwardingServer, ALoopIsFoundAfterItsServerHasCrashed) {
  translated.dst.port = 5353;
  ask(Protocol::udp, kClientPod);
  for (int turns = 0; turns < 2; turns++) ask(Protocol::udp, kServerPod);
  EXPECT_EQ(verdict_on(ask(Protocol::udp, kServerPod)).cause(), "forwarding-loop");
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

TEST_F(ForwardingServer, AWorkerThatItForkedIsPartOfIt) {
  for (const auto& [parent, name] : {std::pair(kServerPid, "coredns"), {1, "coredns"}, {kServerPid, "dig"}}) {
    sender = {6, ShortName::of(name), 0, parent};
    ask(Protocol::tcp, kClientPod);
    const bool is_worker = parent == kServerPid && sender.name.view() == "coredns";
    EXPECT_EQ(verdict_on(ask(Protocol::tcp, kServerPod)).cause(),
              is_worker ? "forwarding-loop" : "server-silent");
  }
}

TEST_F(ForwardingServer, AChildThatListensIsAServerOfItsOwn) {
  node.with_listener({endpoint("10.244.1.10:53"), "coredns", 6});
  sender = {6, ShortName::of("coredns"), 0, kServerPid};
  ask(Protocol::tcp, kClientPod);
  EXPECT_EQ(verdict_on(ask(Protocol::tcp, kServerPod)).cause(), "server-silent");
}

TEST_F(ForwardingServer, AClientIsTiedToALoopThatCannotBeNamed) {
  sender = {};
  const Asked client = ask(Protocol::udp, kClientPod);
  const Asked again = ask(Protocol::tcp, kServerPod);
  EXPECT_THAT(verdict_on(client).caused_by, ElementsAre(verdict_on(again).id));
  EXPECT_EQ(verdict_on(again).cause(), "server-silent");
}

TEST_F(ForwardingServer, ItsOwnQueryDoesNotFollowFromOneThatWasSentBeforeIt) {
  sender.pid = 6;
  ask(Protocol::udp, kServerPod, kNode);
  EXPECT_THAT(verdict_on(ask(Protocol::udp, kServerPod)).caused_by, ElementsAre());
}

TEST_F(ForwardingServer, EveryClientOfAHotNameIsTiedToItsUpstream) {
  for (int ticks = 0; ticks < 60; ticks++) {
    for (int each = 0; each < 20; each++) {
      const Asked client = ask(Protocol::udp, kClientPod);
      answer(ask(Protocol::udp, kServerPod, kNode), kRefused);
      answer(client, kRefused);
    }
    wait(50ms);
  }
  ASSERT_EQ(verdicts().size(), 2400);
  EXPECT_EQ(std::ranges::count_if(exchanges, &Exchange::has_root), 1200);
}

TEST_F(ForwardingServer, ANeighboursQueriesAreNotItsOwnThoughTheyShareAName) {
  sender.pid = 6;
  const Asked first = ask(Protocol::udp, kServerPod);
  const Asked second = ask(Protocol::tcp, kServerPod);
  EXPECT_THAT(verdict_on(first).caused_by, ElementsAre());
  EXPECT_THAT(verdict_on(second).caused_by, ElementsAre());

  const Asked client = ask(Protocol::udp, kClientPod);
  ask(Protocol::udp, kServerPod);
  EXPECT_THAT(verdict_on(client).caused_by, ElementsAre());
}

TEST_F(ForwardingServer, AnUpstreamQueryThatFailsLaterIsStillReportedFirst) {
  const Asked client = ask(Protocol::udp, kClientPod);
  wait(200ms);
  const Asked upstream = ask(Protocol::udp, kServerPod, kNode);
  EXPECT_THAT(verdict_on(client).caused_by, ElementsAre(verdict_on(upstream).id));
  EXPECT_EQ(exchanges.front().id, verdict_on(upstream).id);
}

// Ticks lag behind the events, and come in quick succession under a backlog.
TEST_F(ForwardingServer, AnUpstreamFailureThatIsAheadOfTheTicksIsStillReportedFirst) {
  const Asked client = ask(Protocol::udp, kClientPod);
  const Asked upstream = ask(Protocol::tcp, kServerPod, kNode);
  answer(client, kRefused);
  wait(1s);
  now += 20ms;
  answer(upstream, kRefused);
  for (const Duration lag : {15ms, 10ms, 5ms}) pipeline.on_tick(now - lag);
  EXPECT_THAT(verdict_on(client).caused_by, ElementsAre(verdict_on(upstream).id));
  EXPECT_EQ(exchanges.front().id, verdict_on(upstream).id);
}

TEST_F(ForwardingServer, ALoopThatSpinsDoesNotPushOutTheFailuresThatExplainItsClients) {
  const Asked client = ask(Protocol::udp, kClientPod);
  answer(ask(Protocol::udp, kServerPod), kRefused);
  answer(client, kRefused);
  for (int ticks = 0; ticks < 40; ticks++) {
    ask(Protocol::udp, kClientPod);
    for (int turns = 0; turns < 50; turns++) answer(ask(Protocol::udp, kServerPod), kRefused);
    wait(50ms);
  }
  EXPECT_THAT(verdict_on(client).finding.value_or(Finding()).explanation,
              testing::HasSubstr("failed (forwarding-loop)"));
}

TEST_F(ForwardingServer, ItIsNotToldToBindWhatItHasBoundSince) {
  PacketEvent query = query_on_node();
  drop(query, kServerPod, "NO_SOCKET");
  ASSERT_THAT(verdicts(), ElementsAre("dropped no-listener"));
  EXPECT_THAT(exchanges[0].finding.value_or(Finding()).fix, testing::HasSubstr("if it is restarting"));
}

TEST_F(ForwardingServer, ItIsNotToldToBindTheAddressOfItsUpstream) {
  for (const uint32_t pid : {kServerPid, 6U}) {
    PacketEvent query =
        packet({endpoint("127.0.0.1:5000"), endpoint("127.0.0.53:53")}, Leg::request, dns_query(pid));
    query.process.pid = pid;
    step(query, Step::send, kServerPod);
    drop(query, kServerPod, "NO_SOCKET");
    ASSERT_EQ(verdicts().back(), "dropped no-listener");
    EXPECT_THAT(exchanges.back().finding.value_or(Finding()).fix,
                testing::StartsWith(pid == kServerPid ? "start the server" : "make the server bind"));
  }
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
