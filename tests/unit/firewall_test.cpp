#include "pipeline_fixture.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Firewall : public PipelineFixture {
 protected:
  void drop_by(const RulePath& path) {
    PacketEvent query = query_on_node();
    query.hop.conntrack = Conntrack::fresh;
    pipeline.on_rule_path(1, path);
    pipeline.on_filter({query.packet, 1});
    drop(query, kNode, "NETFILTER_DROP");
  }

  static RuleMatch match(const std::string& chain, std::optional<int64_t> number,
                         std::optional<bool> has_counted = {}) {
    return {.rule = {chain, number}, .chains = {"FORWARD", chain}, .has_counted = has_counted};
  }

  RulePath nft{.table = {Engine::nft, kFamilyIpv4, "filter"}, .chains = {"FORWARD"}, .policy_drops = true};
  RulePath legacy{.table = {Engine::legacy, kFamilyIpv4, "filter"}, .hook = NetfilterHook::forward};
};

TEST_F(Firewall, APolicyIsBlamedOnlyIfEveryRuleWasWatched) {
  drop_by(nft);
  wait(1s);
  pipeline.on_coverage({.nft_rules = false});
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
  node.with_rule({"x; flush ruleset", 7});
  drop_by(nft);
  ASSERT_THAT(verdicts(), ElementsAre("dropped firewall-rule"));
  EXPECT_EQ(exchanges[0].finding->confirm, "nft -a list ruleset");
}

TEST_F(Firewall, GuessedNamesAreNotUsedUntilTheRulesetConfirmsThem) {
  nft.guessed_layout = true;
  drop_by(nft);
  EXPECT_THAT(verdicts(), ElementsAre("dropped kernel-drop"));
}

TEST_F(Firewall, CountersChooseAmongLegacyRules) {
  node.with_match(match("IDLE", 1, false)).with_match(match("DNS", 4, true));
  drop_by(legacy);
  ASSERT_THAT(verdicts(), ElementsAre("dropped firewall-rule"));
  EXPECT_THAT(exchanges[0].finding->explanation, HasSubstr("rule 4 of chain DNS"));
}

TEST_F(Firewall, TwoLegacyRulesThatFitNameOnlyTheChainTheyShare) {
  node.with_match(match("ONE", 1, true)).with_match(match("TWO", 4, true));
  drop_by(legacy);
  ASSERT_THAT(verdicts(), ElementsAre("dropped firewall-rule"));
  EXPECT_THAT(exchanges[0].finding->explanation, HasSubstr("a rule in or below chain FORWARD"));
}

TEST_F(Firewall, ALegacyRuleAndAPolicyThatBothFitNameNeither) {
  node.with_match(match("ONE", 1, true)).with_match(match("FORWARD", std::nullopt, true));
  drop_by(legacy);
  EXPECT_THAT(verdicts(), ElementsAre("dropped kernel-drop"));
}

TEST_F(Firewall, CalicosOtherDropsAreNoNetworkPolicy) {
  nft.rule_handle = 7;
  for (const char* comment :
       {"cali:x; Endpoint admin disabled", "cali:x; Drop if no policies passed packet"}) {
    node.with_rule({"cali-fw-cali1", 7, comment});
    drop_by(nft);
    wait(1s);
  }
  EXPECT_THAT(verdicts(), ElementsAre("dropped firewall-rule", "dropped network-policy"));
}

}  // namespace
}  // namespace dnstrace
