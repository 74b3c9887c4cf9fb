#include "correlate/socket_targets.h"

#include <gtest/gtest.h>

#include "samples.h"

namespace dnstrace {
namespace {

class SocketTargetsTest : public testing::Test {
 protected:
  void call(SocketEvent::Action action, uint32_t socket, uint16_t port, const Endpoint& to) {
    targets.add({.action = action,
                 .time = now += 1ms,
                 .netns = 2,
                 .tuple = {{{}, port}, to},
                 .process = {7},
                 .socket = socket});
  }

  std::optional<Endpoint> target_of_query(uint16_t port, const Endpoint& to, Duration after = 1ms) {
    return targets.target_of({.start = now += after,
                              .asked = {{{}, port}, to},
                              .client_netns = 2,
                              .process = {7},
                              .request = Fate()});
  }

  const Endpoint service = endpoint("10.96.0.10:53");
  const Endpoint other_service = endpoint("10.96.0.11:53");
  const Endpoint backend = endpoint("10.244.2.9:53");
  SocketTargets targets;
  Time now{};
};

TEST_F(SocketTargetsTest, ThreadsThatConnectAtOnceKeepTheirOwnTargets) {
  using enum SocketEvent::Action;
  call(aim, 1, 0, service);
  call(aim, 2, 0, other_service);
  call(connect, 1, 40001, backend);
  call(connect, 2, 40002, backend);
  EXPECT_EQ(target_of_query(40001, backend, 1h), service);
  EXPECT_EQ(target_of_query(40002, backend), other_service);
  EXPECT_EQ(target_of_query(40002, endpoint("8.8.8.8:53")), std::nullopt);
  EXPECT_EQ(target_of_query(40003, backend), std::nullopt);
}

TEST_F(SocketTargetsTest, AnAimHoldsOnlyForTheNextDatagram) {
  using enum SocketEvent::Action;
  call(aim, 1, 40001, service);
  EXPECT_EQ(target_of_query(40001, backend), service);
  EXPECT_EQ(target_of_query(40001, backend, 2s), std::nullopt);
  call(aim, 1, 40001, backend);
  EXPECT_EQ(target_of_query(40001, backend), std::nullopt);
}

TEST_F(SocketTargetsTest, AConnectUsesItsAimUp) {
  using enum SocketEvent::Action;
  call(aim, 1, 0, service);
  call(connect, 1, 40001, backend);
  call(connect, 1, 40002, endpoint("10.244.1.7:8080"));
  EXPECT_EQ(target_of_query(40002, endpoint("10.244.1.7:8080")), std::nullopt);
}

}  // namespace
}  // namespace dnstrace
