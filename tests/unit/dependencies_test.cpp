#include "relate/dependencies.h"

#include <gmock/gmock.h>

#include "fake_node.h"
#include "samples.h"

namespace dnstrace {
namespace {

using testing::HasSubstr;

class DependenciesTest : public testing::Test {
 protected:
  static constexpr NetnsId kPod = 7;
  static constexpr Time kStart{1000s};

  static Exchange rejected(const std::string& process, NetnsId netns = kPod,
                           std::string_view to = "192.0.2.11:6443") {
    return {
        .id = 1,
        .kind = Kind::connection,
        .start = kStart,
        .outcome = Outcome::dropped,
        .finding =
            Finding{.cause = "firewall-rule", .fix = "open it", .evidence = {{"rule", {{"chain", "INPUT"}}}}},
        .client = {.netns = netns, .process = process, .pod = "kube-system/coredns-" + std::to_string(netns)},
        .target = {endpoint(to)},
        .backend = {endpoint(to)}};
  }

  Exchange explained(std::string_view cause, Duration later,
                     const std::string& service = "kube-system/kube-dns") const {
    Exchange failure{.start = kStart + later,
                     .outcome = Outcome::answered,
                     .finding = Finding{cause},
                     .target = {.service = service},
                     .backend = {.netns = kPod},
                     .dns = {DnsQuestion{"example.com", 1}}};
    dependencies.explain(failure);
    return failure;
  }

  bool explains_empty_service(Duration later) const {
    return !explained("no-endpoints", later).caused_by.empty();
  }

  FakeNode node;
  Dependencies dependencies{node};
};

TEST_F(DependenciesTest, OnlyAServersOwnTryStandsForLong) {
  dependencies.add(rejected("dnstrace"));
  EXPECT_TRUE(explains_empty_service(2s));
  EXPECT_FALSE(explains_empty_service(30s));
  dependencies.add(rejected("coredns"));
  EXPECT_TRUE(explains_empty_service(30s));
  EXPECT_FALSE(explains_empty_service(2min));
}

TEST_F(DependenciesTest, AnotherNamespacesServiceIsNotThatPods) {
  dependencies.add(rejected("coredns"));
  EXPECT_THAT(explained("no-endpoints", 1s, "tenant/dns").caused_by, testing::IsEmpty());
}

TEST_F(DependenciesTest, AReadyPodExplainsNothing) {
  dependencies.add(rejected("coredns"));
  for (const std::string_view port : {"8080", "8181"}) {
    dependencies.note_passed_probe({.start = kStart + 1s,
                                    .target = {endpoint("10.244.1.9:" + std::string(port))},
                                    .backend = {.netns = kPod}});
    EXPECT_EQ(explains_empty_service(2s), port == "8080");
  }
}

TEST_F(DependenciesTest, ARuleThatIsGoneForOnePodIsGoneForAll) {
  dependencies.add(rejected("coredns"));
  Exchange other = rejected("coredns", kPod + 1);
  dependencies.add(other);
  other.finding.reset();
  other.outcome = Outcome::answered;
  dependencies.add(other);
  EXPECT_FALSE(explains_empty_service(2s));
}

TEST_F(DependenciesTest, TelemetryIsMentionedAndAnUpstreamIsBlamed) {
  dependencies.add(rejected("coredns", kPod, "192.0.2.9:9411"));
  const Exchange unsure = explained("server-error", 1s);
  EXPECT_THAT(unsure.finding->explanation, HasSubstr("192.0.2.9:9411"));
  EXPECT_THAT(unsure.caused_by, testing::IsEmpty());
  dependencies.add(rejected("coredns", kPod, "192.0.2.9:853"));
  EXPECT_THAT(explained("server-error", 1s).finding->fix, HasSubstr("open it"));
}

}  // namespace
}  // namespace dnstrace
