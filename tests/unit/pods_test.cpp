#include <gmock/gmock.h>

#include "node/pods/pod_history.h"
#include "samples.h"
#include "session/pod_filters.h"

namespace dnstrace {
namespace {

using testing::HasSubstr;

constexpr NetnsId kNetns = 7;
const Time kStart(1h);

LocalPod pod(const std::string& name) {
  return {.name = name, .netns = kNetns, .addresses = {ip("10.0.0.1")}};
}

std::string name_in(const PodHistory& history, Duration offset) {
  const LocalPod* found = history.in(kNetns, kStart + offset);
  return found != nullptr ? found->name : "";
}

TEST(PodHistory, ADeadPodKeepsItsNameForTheTimeThatItLived) {
  PodHistory history;
  history.update(kStart, {}, {});
  history.update(kStart + 1s, {}, {kNetns});
  history.update(kStart + 2s, {pod("a/old")}, {kNetns});
  history.update(kStart + 3s, {}, {});
  EXPECT_EQ(name_in(history, -1s), "");
  EXPECT_EQ(name_in(history, 500ms), "a/old");
  EXPECT_EQ(name_in(history, 4s), "");
  EXPECT_EQ(history.at(ip("10.0.0.1"), kStart + 2s)->name, "a/old");
}

TEST(PodHistory, NobodyIsNamedWhileAnInodeNumberChangesHands) {
  PodHistory history;
  history.update(kStart, {pod("a/old")}, {kNetns});
  history.update(kStart + 2s, {pod("a/new")}, {kNetns});
  EXPECT_EQ(name_in(history, -1s), "a/old");
  EXPECT_EQ(name_in(history, 1s), "");
  EXPECT_EQ(name_in(history, 3s), "a/new");
}

TEST(PodHistory, ANamespaceThatTellsItsAgeIsNamedFromThen) {
  PodHistory history;
  LocalPod later = pod("a/new");
  later.netns_file = "/run/netns/job";
  later.netns_made = (kStart + 1s).time_since_epoch() + 24h;
  history.update(kStart, {pod("a/old")}, {kNetns});
  history.update(kStart + 2s, {later}, {kNetns}, 24h);
  EXPECT_EQ(name_in(history, 500ms), "");
  EXPECT_EQ(name_in(history, 1500ms), "a/new");
}

TEST(PodHistory, ANewPodIsNotNamedForWhatWentToItsAddressBeforeItWasMade) {
  PodHistory history;
  LocalPod later = pod("a/new");
  later.netns_file = "/run/netns/job";
  later.netns_made = (kStart + 20s).time_since_epoch() + 24h;
  history.update(kStart, {}, {});
  history.update(kStart + 30s, {later}, {kNetns}, 24h);
  EXPECT_EQ(history.at(ip("10.0.0.1"), kStart + 19s), nullptr);
  EXPECT_EQ(name_in(history, 21s), "a/new");
}

TEST(PodFilters, AnUnknownPodIsAnErrorThatListsNearOnes) {
  const std::vector<std::string> pods{"shop/cart-7d9f", "kube-system/coredns-1"};
  for (const char* typed : {"shop/cart", "default/cart-7d9f", "shop/crat-7d9f"}) {
    Selection selection{.pod_globs = {typed}};
    const Status status = resolve_pod_filters(selection, pods, true);
    ASSERT_FALSE(status) << typed;
    EXPECT_THAT(status.error().message, HasSubstr("did you mean shop/cart-7d9f?"));
  }
  Selection bare{.pod_globs = {"coredns-*"}};
  EXPECT_TRUE(resolve_pod_filters(bare, pods, false));
}

}  // namespace
}  // namespace dnstrace
