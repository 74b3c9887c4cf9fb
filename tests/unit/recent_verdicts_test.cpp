#include "pipeline_fixture.h"

namespace dnstrace {
namespace {

using RecentVerdictsOfRules = PipelineFixture;

TEST_F(RecentVerdictsOfRules, EachQueryOfABurstKeepsItsOwnRuleAndPort) {
  for (const RulePathId rule : {1, 2}) {
    node.with_rule({"FORWARD", rule});
    pipeline.on_rule_path(rule, {.netns = kNode,
                                 .table = {.name = "filter"},
                                 .chains = {"FORWARD"},
                                 .by_rule = true,
                                 .rule_handle = rule});
  }
  uint16_t port = 40000;
  for (const RulePathId rule : {1, 1, 2}) {
    port++;
    PacketEvent event =
        packet({{asked.src.address, port}, asked.dst}, Leg::request, dns_query(port, "web.shop"));
    step(event, Step::send, kClientPod);
    step(event, Step::receive, kNode, kClientVeth);
    event.hop.tuple.dst = translated.dst;
    event.hop.conntrack = Conntrack::fresh;
    step(event, Step::forward, kNode);
    pipeline.on_filter({event.packet, rule});
    drop(event, kNode, "NETFILTER_DROP", "nft_do_chain");
  }
  wait(1s);
  std::vector<std::string> found;
  for (const Exchange& each : exchanges) {
    ASSERT_TRUE(each.evidence("rule") && each.evidence("conntrack"));
    found.push_back(each.evidence("rule")->text("handle") + " " + each.evidence("conntrack")->text("src"));
  }
  EXPECT_THAT(found, testing::ElementsAre("1 10.244.1.5:40001", "1 10.244.1.5:40002", "2 10.244.1.5:40003"));
}

}  // namespace
}  // namespace dnstrace
