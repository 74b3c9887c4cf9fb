// Tests of a network plugin, to be run as root on a node that has it.
// Usage: plugin_test OPEN-POD'S-NETNS RESTRICTED-POD'S-NETNS
#include <dnstrace/results.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

namespace {

std::string open_pod;
std::string restricted_pod;  // a NetworkPolicy keeps it from DNS

// `netns` is a name from `ip netns`.
int look_up(const std::string& netns) {
  return std::system(
      ("ip netns exec " + netns + " dig +tries=1 +time=2 web.shop.svc.cluster.local >/dev/null").c_str());
}

void stop_once_settled(dnstrace::Trace& trace) {
  for (const auto end = std::chrono::steady_clock::now(); !trace.has_settled(end);)
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  trace.stop();
}

std::string recording() {
  return testing::TempDir() + "plugin_test.gz";
}

TEST(Plugin, CarriesAQueryThroughTheOverlay) {
  dnstrace::RunOptions options;
  options.all = options.hops = true;
  options.netns = {open_pod};
  options.write = recording();
  dnstrace::Collector seen;
  dnstrace::Trace trace(options, &seen);
  ASSERT_EQ(look_up(open_pod), 0);
  stop_once_settled(trace);

  ASSERT_EQ(seen.exchanges.size(), 1U);
  const dnstrace::DetailedExchange& query = seen.exchanges[0];
  EXPECT_TRUE(query.was_translated()) << query.json;
  EXPECT_TRUE(query.crossed("vxlan.calico")) << query.json;
  EXPECT_TRUE(query.was_answered()) << query.explanation;
  EXPECT_TRUE(trace.conclusion().passed());

  // The recording tells the same, to a later job that has no root.
  dnstrace::ReportOptions report;
  report.all = true;
  dnstrace::Collector read;
  EXPECT_TRUE(dnstrace::read_recordings({recording()}, report, &read).passed());
  ASSERT_EQ(read.exchanges.size(), 1U);
  EXPECT_TRUE(read.exchanges[0].crossed("vxlan.calico"));
  ASSERT_EQ(read.exchanges[0].answers.size(), 1U);
  EXPECT_EQ(read.exchanges[0].answers[0].type, "A");
}

TEST(Plugin, EnforcesAPolicy) {
  dnstrace::CheckOptions options;
  options.netns = {restricted_pod};
  options.expect = {"network-policy"};
  const dnstrace::CheckConclusion conclusion = dnstrace::run_check(options);

  EXPECT_TRUE(conclusion.passed());
  ASSERT_EQ(conclusion.incidents.size(), 1U);
  const dnstrace::DetailedExchange& root = conclusion.incidents[0].root;
  EXPECT_EQ(root.evidence.at(0).text("verdict"), "drop") << root.json;
  EXPECT_EQ(root.path.back().step, "drop") << root.json;
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc != 3) {
    std::cerr << "usage: plugin_test OPEN-POD'S-NETNS RESTRICTED-POD'S-NETNS\n";
    return 2;
  }
  open_pod = argv[1];
  restricted_pod = argv[2];
  return RUN_ALL_TESTS();
}
