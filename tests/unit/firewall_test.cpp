#include "story.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Firewall : public Story {
 protected:
  void drop_by(const FilterVerdict& verdict) {
    PacketEvent query = query_on_node();
    correlator.on_filter({query.packet, verdict});
    drop(query, kNode, "NETFILTER_DROP");
  }

  FilterVerdict nft{.family = 2, .policy_drops = true, .table = "filter", .chain = "FORWARD"};
  FilterVerdict legacy{.engine = FilterVerdict::Engine::legacy, .family = 2, .hook = 2, .table = "filter"};
};

TEST_F(Firewall, APolicyIsBlamedOnlyIfEveryRuleWasWatched) {
  drop_by(nft);
  wait(1s);
  correlator.on_coverage({.nft_rules = false});
  drop_by(nft);
  EXPECT_THAT(verdicts(), ElementsAre("dropped firewall-policy", "dropped kernel-drop"));
}

TEST_F(Firewall, ARuleThatIsGoneIsNotNamed) {
  nft.by_rule = true;
  nft.rule_handle = 7;
  drop_by(nft);
  ASSERT_THAT(verdicts(), ElementsAre("dropped firewall-rule"));
  EXPECT_EQ(exchanges[0].finding->confidence, Confidence::inferred);
  EXPECT_THAT(exchanges[0].finding->explanation, HasSubstr("in or below chain FORWARD"));
}

TEST_F(Firewall, AChainsNameCannotAddACommandToConfirm) {
  nft.rule_handle = 7;
  node.rules[7] = {.chain = "x; flush ruleset"};
  drop_by(nft);
  ASSERT_THAT(verdicts(), ElementsAre("dropped firewall-rule"));
  EXPECT_EQ(exchanges[0].finding->confirm, "nft -a list ruleset");
}

TEST_F(Firewall, GuessedNamesAreNotUsedUntilTheRulesetConfirmsThem) {
  nft.guessed_layout = true;
  drop_by(nft);
  EXPECT_THAT(verdicts(), ElementsAre("dropped kernel-drop"));
}

TEST_F(Firewall, ALegacyRuleMustMatchAndHaveCounted) {
  node.legacy = {{.chain = "IDLE", .number = 1},
                 {.chain = "WEB", .number = 1, .packets = 9, .dst_ports = {80, 80}},
                 {.chain = "DNS", .number = 4, .packets = 1, .dst_ports = {53, 53}}};
  drop_by(legacy);
  ASSERT_THAT(verdicts(), ElementsAre("dropped firewall-rule"));
  EXPECT_THAT(exchanges[0].finding->explanation, HasSubstr("rule 4 of chain DNS"));
}

}  // namespace
}  // namespace dnstrace
