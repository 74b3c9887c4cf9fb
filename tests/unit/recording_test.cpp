#include <fstream>
#include <random>

#include "recording_fixture.h"

namespace dnstrace {
namespace {

using namespace recording;
using testing::HasSubstr;

class Recording : public RecordingFixture {
 protected:
  // One a millisecond, with a name that does not compress.
  void write(uint64_t count, uint64_t most_bytes = UINT64_MAX, bool failures_only = false) {
    const auto recorder =
        record({.run = 1, .node = "n", .timeout = 5s, .failures_only = failures_only}, Time(1h), most_bytes);
    std::mt19937_64 random(1);
    Time now{1h};
    for (RecordId id = 1; id <= count; id++) {
      recorder->add({.id = id,
                     .start = now += 1ms,
                     .latency = 1ms,
                     .outcome = Outcome::answered,
                     .client = {.netns = 2},
                     .dns = {DnsQuestion{std::to_string(random()) + std::to_string(random()), 1}}});
      if (id % 100 == 0) recorder->flush({now});
      recorder->wait_for_room(1 << 20, 1min);
    }
    ASSERT_TRUE(recorder->finish({now}, {now}));
  }

  std::string bytes() const { return *read_file(folder / "n"); }
  Played play_bytes(const std::string& bytes) const {
    std::ofstream(folder / "changed", std::ios::binary) << bytes;
    return play({"changed"});
  }
};

TEST_F(Recording, RotationKeepsTheNewestUnderTheCap) {
  constexpr uint64_t kCap = 1 << 20;
  write(80000, kCap);
  uint64_t size = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) size += entry.file_size();
  EXPECT_LE(size, kCap);
  EXPECT_GT(size, kCap / 2);
  const Played played = play({"n"});
  EXPECT_EQ(played.errors + played.warnings, "");
  EXPECT_EQ(played.exchanges.back().id, 80000);
  EXPECT_EQ(played.exchanges.front().id, 80001 - played.exchanges.size());
  EXPECT_THAT(played.summary.blind_spots, testing::ElementsAre(HasSubstr("older parts")));
  EXPECT_EQ(play({"n.2", "n", "n.1"}).exchanges.size(), played.exchanges.size());
  std::filesystem::remove(folder / "n.2");
  EXPECT_THAT(play({"n"}).warnings, HasSubstr("missing before"));
}

TEST_F(Recording, DamageInOnePartCostsNoOther) {
  write(25000, 1 << 20);
  const Played sound = play({"n"});
  ASSERT_FALSE(sound.summary.is_inconclusive());
  std::fstream(folder / "n.1").seekp(100000) << "damage";
  const Played played = play({"n"});
  EXPECT_THAT(played.errors, HasSubstr("n.1 is damaged"));
  EXPECT_EQ(played.exchanges.back().id, 25000);
  EXPECT_TRUE(played.summary.is_inconclusive());
}

TEST_F(Recording, FailuresOnlyKeepsTheTotals) {
  write(1000, UINT64_MAX, true);
  const Played played = play({"n"});
  EXPECT_THAT(played.exchanges, testing::IsEmpty());
  EXPECT_EQ(played.summary.count(Outcome::answered), 1000);
  EXPECT_NEAR(microseconds(played.summary.backends.begin()->second.latencies.percentile(50).value()), 1000,
              70);
}

TEST_F(Recording, ACutAnywhereLosesOnlyTheEnd) {
  write(500);
  const std::string whole = bytes();
  size_t before = 0;
  for (size_t size = 100; size < whole.size() - 40; size += 97) {
    const Played played = play_bytes(whole.substr(0, size));
    ASSERT_EQ(played.errors, "") << size;
    ASSERT_THAT(played.warnings, HasSubstr("ends abruptly"));
    ASSERT_TRUE(played.summary.is_inconclusive());
    ASSERT_GE(played.exchanges.size(), std::exchange(before, played.exchanges.size()));
  }
  EXPECT_GE(before, 400);
}

TEST_F(Recording, AFlippedBitIsAnErrorAndNeverAWrongResult) {
  write(300);
  const std::string whole = bytes();
  const Played sound = play({"n"});
  for (size_t place = 20; place < whole.size(); place += 41) {
    std::string damaged = whole;
    damaged[place] ^= 4;
    const Played played = play_bytes(damaged);
    ASSERT_TRUE(played.exchanges.size() == 300 || !(played.errors + played.warnings).empty()) << place;
    for (size_t i = 0; i < played.exchanges.size(); i++)
      ASSERT_EQ(played.exchanges[i].dns.question->name, sound.exchanges[i].dns.question->name);
  }
}

TEST_F(Recording, OtherFilesAreRefusedByName) {
  using namespace std::string_literals;
  EXPECT_THAT(play_bytes("").errors, HasSubstr("changed is empty"));
  EXPECT_THAT(play_bytes("{\"schema\": 1, \"type\": \"summary\"}").errors,
              HasSubstr("changed is not a dnstrace recording"));
  EXPECT_THAT(play_bytes("DNSTRACE\2\0\0\0"s).errors, HasSubstr("format version 2"));
  EXPECT_THAT(play_bytes(preamble() + "\xff\xff\xff\x7f....").errors, HasSubstr("the limit is 1,048,576"));
}

TEST(BlockDecoder, SurvivesRandomDamageThatHasARightChecksum) {
  BlockEncoder encoder;
  encoder.add(
      {.finding = Finding{.cause = "x", .evidence = {{"rule", {{"chains", std::vector<std::string>{"a"}}}}}},
       .client = {endpoint("10.0.0.1:53")},
       .hops = {{.time = Time(1s), .function = "f"}, {.step = Step::drop}},
       .frames = {{1, true, 2, "a", "b"}}},
      Purpose::settled);
  const std::string block = encoder.take().substr(8);
  struct : Visitor {
    void on_exchange(Exchange&& exchange, Purpose /*purpose*/) override {
      for (const Frame& frame : exchange.frames) EXPECT_LT(frame.hop, exchange.hops.size());
    }
  } visitor;
  BlockDecoder decoder;
  ASSERT_TRUE(decoder.decode(block, visitor));
  std::mt19937 random(1);
  int refused = 0;
  for (int i = 0; i < 20000; i++) {
    std::string damaged = block;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    refused += decoder.decode(damaged, visitor) ? 0 : 1;
  }
  EXPECT_GT(refused, 5000);
}

}  // namespace
}  // namespace dnstrace
