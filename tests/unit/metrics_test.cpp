#include "metrics/metrics.h"

#include <gmock/gmock.h>

#include "metrics/server.h"
#include "samples.h"

namespace dnstrace {
namespace {

using testing::HasSubstr;

Exchange from(const std::string& pod, uint16_t port, Time end = Time(1h)) {
  return {
      .end = end, .outcome = Outcome::answered, .client = {.pod = pod}, .backend = {{ip("10.0.0.9"), port}}};
}

TEST(Metrics, LabelsAreBoundedAndIdleOnesMakeRoom) {
  Metrics metrics;
  for (uint16_t i = 0; i < 5000; i++) metrics.add(from(std::to_string(i) + "/pod", i));
  const std::string page = metrics.page({});
  EXPECT_LT(std::count(page.begin(), page.end(), '\n'), 2 * Metrics::kMostValues + 70);
  EXPECT_THAT(page, HasSubstr(R"x(namespace="(other)",outcome="answered"} 4900)x"));
  metrics.add(from("late/pod", 53, Time(3h)));
  EXPECT_THAT(metrics.page({}), HasSubstr(R"(namespace="late")"));
}

TEST(Metrics, OtherPeoplesTextStaysInItsLabel) {
  Metrics metrics;
  metrics.add(from("a\"} 1\n\xff\\/pod", 53));
  EXPECT_THAT(metrics.page({}), HasSubstr(R"(namespace="a\"} 1\\x0a\\xff\\",outcome)"));
}

TEST(Metrics, AnAddressNeedsAPort) {
  EXPECT_EQ(MetricsServer::parse_address(":9753"), endpoint("0.0.0.0:9753"));
  EXPECT_EQ(MetricsServer::parse_address("[::1]:80"), endpoint("[::1]:80"));
  for (const char* bad : {"", "9753", "127.0.0.1", "::1", "web:80"})
    EXPECT_FALSE(MetricsServer::parse_address(bad)) << bad;
}

}  // namespace
}  // namespace dnstrace
