#include "node/rules/walk.h"

#include <gmock/gmock.h>

#include <map>

#include "samples.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;
using enum Verdict::Kind;

class Walk : public testing::Test, public RuleSource {
 protected:
  List<ParsedRule> chain(const Table&, const std::string& name) override {
    return std::make_shared<std::vector<ParsedRule>>(chains[name]);
  }
  List<SetElement> set(const Table&, const std::string&) override {
    return std::make_shared<std::vector<SetElement>>(elements);
  }

  // The numbers of the rules that may decide a query to 10.96.0.10:53.
  std::vector<int64_t> deciders() {
    RuleWalk walk;
    walk_chain(*this, {}, "start", {.dst = ip("10.96.0.10"), .dst_port = 53}, walk);
    std::vector<int64_t> numbers;
    numbers.reserve(walk.matches.size());
    for (const RuleMatch& match : walk.matches) numbers.push_back(match.rule.number.value_or(0));
    return numbers;
  }

  static Condition port(uint16_t number, bool inverted = false) {
    return {{Field::dst_port, 2}, {{port_value(number), port_value(number)}}, inverted};
  }
  static Value address(std::string_view text) { return value_of(ip(text).bytes()); }

  std::map<std::string, std::vector<ParsedRule>> chains;
  std::vector<SetElement> elements;
};

TEST_F(Walk, StopsAtTheFirstRuleThatIsSureToMatch) {
  chains["start"] = {{.number = 1, .conditions = {port(80)}, .verdict = {drop}},
                     {.number = 2, .has_other_conditions = true, .verdict = {drop}},
                     {.number = 3, .conditions = {port(80, true)}, .verdict = {reject}},
                     {.number = 4, .verdict = {drop}}};
  EXPECT_THAT(deciders(), ElementsAre(2, 3));
}

TEST_F(Walk, GoesOnPastAChainThatMayHaveReturned) {
  chains["start"] = {{.verdict = {jump, "guard"}}, {.number = 1, .verdict = {drop}}};
  chains["guard"] = {{.has_other_conditions = true, .verdict = {leave_chain}},
                     {.number = 2, .verdict = {drop}}};
  EXPECT_THAT(deciders(), ElementsAre(2, 1));
  chains["guard"].erase(chains["guard"].begin());
  EXPECT_THAT(deciders(), ElementsAre(2));
}

TEST_F(Walk, AGotoDoesNotComeBack) {
  chains["start"] = {{.verdict = {go_to, "empty"}}, {.number = 1, .verdict = {drop}}};
  EXPECT_THAT(deciders(), ElementsAre());
}

TEST_F(Walk, ALoopOfJumpsEnds) {
  chains["start"] = {{.verdict = {jump, "start"}}, {.verdict = {jump, "start"}}};
  EXPECT_THAT(deciders(), ElementsAre());
}

TEST_F(Walk, FindsAnAddressInASetOfIntervals) {
  chains["start"] = {{.number = 1, .lookups = {{"ranges", {{Field::dst, 4}}}}, .verdict = {drop}}};
  elements = {{.key = address("10.0.0.0")}, {.key = address("10.96.0.10"), .ends_interval = true}};
  EXPECT_THAT(deciders(), ElementsAre());
  elements[1].key = address("10.96.0.11");
  EXPECT_THAT(deciders(), ElementsAre(1));
}

}  // namespace
}  // namespace dnstrace
