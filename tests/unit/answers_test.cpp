#include "model/dns_answers.h"

#include <gmock/gmock.h>

#include "samples.h"

namespace dnstrace {
namespace {

using namespace std::string_literals;

std::string record(char type, const std::string& data) {
  return "\xc0\x0c\0"s + type + "\0\1\0\0\0\x1e\0"s + static_cast<char>(data.size()) + data;
}

std::vector<std::string> data_in(const std::string& records, uint8_t count, size_t cut = 0) {
  std::vector<uint8_t> head = dns_reply(1);
  head[7] = count;
  const std::string reply = std::string(head.begin(), head.end()) + records;
  std::vector<std::string> data;
  for (const DnsRecord& each : answers_in(reply.substr(0, reply.size() - cut))) {
    EXPECT_EQ(std::tie(each.name, each.ttl), std::tuple("web.shop", 30));
    data.push_back(each.data);
  }
  return data;
}

TEST(Answers, AreReadAsFarAsTheyWereCaptured) {
  const std::string records = record(5, "\2db\xc0\x10") + record(33, "\0\1\0\2\0\x50\xc0\x0c"s) +
                              record(16, "\2hi") + record(65, "?") + record(1, "\x0a\x60\7\7");
  EXPECT_THAT(data_in(records, 5), testing::ElementsAre("db.shop", "1 2 80 web.shop", "hi", "", "10.96.7.7"));
  EXPECT_EQ(data_in(records, 5, 1).size(), 4U);
  EXPECT_EQ(data_in(records, 1).size(), 1U);
}

TEST(Answers, AMalformedRecordHasNoData) {
  EXPECT_THAT(data_in(record(1, "\1\2\3") + record(5, "\xc0\xff") + record(16, "\x09hi"), 3),
              testing::ElementsAre("", "", ""));
}

}  // namespace
}  // namespace dnstrace
