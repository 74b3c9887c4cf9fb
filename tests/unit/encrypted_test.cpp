// Packets that go through WireGuard or IPsec.
#include "cause_fixture.h"
#include "replay/encrypted_drop_index.h"

namespace dnstrace {
namespace {

class Encrypted : public Causes {
 protected:
  Encrypted() {
    node.with_link({.ifindex = kUplink,
                    .name = "eth0",
                    .up = true,
                    .carrier = true,
                    .addresses = {prefix("192.0.2.11/24")}})
        .with_route("10.244.2.0/24", "192.0.2.1")
        .with_ipsec_policy({.direction = IpsecPolicy::Direction::out,
                            .src = prefix("10.244.1.0/24"),
                            .dst = prefix("10.244.2.0/24"),
                            .demands = IpsecPolicy::Template{peer, 50}})
        .with_ipsec_state({peer, 50});
  }

  PacketEvent encrypted_query() {
    PacketEvent event = routed(query());
    event.hop.handover = Handover::ipsec;
    step(event, Step::transmit, kNode, kUplink);
    event.hop.handover = Handover::none;
    event.hop.tunnel = Tunnel::ipsec;
    event.hop.via = peer;
    event.hop.outer_id_or_target = 7;
    step(event, Step::send, kNode);
    return event;
  }

  EncryptedDrop drop_from(const Address& sender, uint32_t outer_id = 1) {
    return {{.time = now += 1ms,
             .step = Step::drop,
             .tunnel = Tunnel::ipsec,
             .netns = kNode,
             .tuple = {{sender}, {ip("192.0.2.11")}},
             .via = ip("192.0.2.11"),
             .drop_kind = DropKind::ipsec_input,
             .outer_id_or_target = outer_id}};
  }

  const Address peer = ip("192.0.2.12");
};

TEST_F(Encrypted, AnOuterPacketThatIsNotSeenAgainHasLeft) {
  encrypted_query();
  EXPECT_EQ(cause(), "lost-outside");
  EXPECT_EQ(latest.where.tunnel, Tunnel::none);
  EXPECT_EQ(latest.departure(), &latest.hops.back() - 1);
  EXPECT_EQ(latest.last_encrypted(Leg::request), &latest.hops.back());
}

TEST_F(Encrypted, AnOuterPacketsDropIsTheQuerys) {
  EXPECT_EQ(cause_of_rule(encrypted_query(), {.chain = "OUTPUT", .number = 1}), "firewall-rule");
  EXPECT_EQ(latest.outcome, Outcome::dropped);
  EXPECT_EQ(latest.departure(), nullptr);
}

TEST_F(Encrypted, OnlyADropFromThePeerWhileTheAnswerIsDueIsBlamed) {
  pipeline.on_encrypted_drop(drop_from(peer));
  encrypted_query();
  pipeline.on_encrypted_drop(drop_from(ip("192.0.2.13")));
  EXPECT_EQ(cause(), "lost-outside");
  encrypted_query();
  pipeline.on_encrypted_drop(drop_from(peer));
  EXPECT_EQ(cause(), "ipsec-drop");
  EXPECT_EQ(latest.finding.value().confidence, Confidence::inferred);
}

TEST_F(Encrypted, AnotherNodesPacketIsFoundByItsIdOrElseOnlyInAFlood) {
  for (const bool flood : {false, true}) {
    EncryptedDropLog log;
    EncryptedDrop first = drop_from(peer, 7);
    first.more_follow = flood;
    log.add(first)->verdict.finding = Finding{"ipsec-drop"};
    EXPECT_EQ(log.add(drop_from(peer, 8)), nullptr);
    EncryptedDropIndex index;
    log.close_groups(now, [&](EncryptedDrops&& drops) { index.add(std::move(drops)); });

    const auto find = [&](uint32_t outer_id, Duration later, bool is_sender) {
      const auto match = index.find(outer_id, now + later - 200ms, now + later + 200ms,
                                    [&](const Address&) { return is_sender; });
      return std::string(!match ? "none" : match->by_id ? "same" : "likely");
    };
    EXPECT_EQ(find(8, 0s, true), "same");
    EXPECT_EQ(find(9, 0s, true), flood ? "likely" : "none");
    EXPECT_EQ(find(9, 0s, false), "none");
    EXPECT_EQ(find(8, 1min, true), "none");
  }
}

TEST_F(Encrypted, DropsThatFindNoRoomLeaveAGap) {
  const auto lacks_any_of = [&](int senders, size_t explanation_size) {
    EncryptedDropLog log;
    for (int sender = 1; sender <= senders; sender++) {
      EncryptedDrops* group = log.add(drop_from(ip("192.0.2." + std::to_string(sender))));
      if (group != nullptr)
        group->verdict.finding = Finding{.explanation = std::string(explanation_size, 'x')};
    }
    EncryptedDropIndex index;
    log.close_groups(now, [&](EncryptedDrops&& drops) { index.add(std::move(drops)); });
    return index.lacks_any(now - 1s, now);
  };
  EXPECT_FALSE(lacks_any_of(16, 100));
  EXPECT_TRUE(lacks_any_of(17, 100));
  EXPECT_TRUE(lacks_any_of(16, 400000));
}

TEST_F(Encrypted, APacketThatIsSegmentedOrFloodedIsNotDropped) {
  PacketEvent whole = routed(query());
  whole.hop.handover = Handover::ipsec;
  step(whole, Step::transmit, kNode, kUplink);
  EXPECT_EQ(cause_of_drop(whole, "", "xfrm_output"), "lost-outside");
  PacketEvent flooded = encrypted_query();
  flooded.hop.notes = static_cast<uint8_t>(Note::other_host);
  EXPECT_EQ(cause_of_drop(flooded, "OTHERHOST"), "lost-outside");
}

}  // namespace
}  // namespace dnstrace
