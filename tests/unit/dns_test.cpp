#include <gtest/gtest.h>

#include "correlate/dns_stream.h"
#include "samples.h"

namespace dnstrace {
namespace {

TEST(DnsMessage, ReadsHeaderAndQuestion) {
  const DnsMessage message = DnsMessage::parse(dns_reply(0x1234, 3, "a.bc", 28)).value();
  EXPECT_EQ(message.id, 0x1234);
  EXPECT_TRUE(message.is_reply);
  EXPECT_EQ(dns_rcode_name(message.rcode), "NXDOMAIN");
  EXPECT_EQ(message.question->name, "a.bc");
  EXPECT_EQ(dns_type_name(message.question->type), "AAAA");
}

TEST(DnsMessage, RefusesEveryTruncatedQuery) {
  const std::vector<uint8_t> bytes = dns_query(1);
  for (size_t size = 0; size < bytes.size(); size++)
    EXPECT_FALSE(DnsMessage::parse(Bytes(bytes).first(size))) << size;
}

TEST(DnsMessage, RefusesAPointerLoop) {
  std::vector<uint8_t> bytes = dns_query(1);
  bytes[12] = 0xc0;
  bytes[13] = 12;
  EXPECT_FALSE(DnsMessage::parse(bytes));
}

TEST(DnsMessage, EscapesOddBytes) {
  EXPECT_EQ(DnsMessage::parse(dns_query(1, "a\x1b b\\\xff"))->question->name, R"(a\027\032b\\\255)");
}

TEST(DnsMessage, EscapesEachOddByteWhereverItIs) {
  constexpr size_t kNameAt = 13;
  for (const size_t size : {1, 15, 16, 17, 32, 33, 46, 63}) {
    for (size_t place = 0; place < size; place++) {
      for (int byte = 0; byte < 256; byte++) {
        std::vector<uint8_t> bytes = dns_query(1, std::string(size, 'a'));
        bytes.at(kNameAt + place) = byte;
        const size_t width = byte <= ' ' || byte > '~' ? 4 : byte == '.' || byte == '\\' ? 2 : 1;
        ASSERT_EQ(DnsMessage::parse(bytes)->question->name.size(), size - 1 + width)
            << size << " " << place << " " << byte;
      }
    }
  }
}

TEST(DnsStream, FindsMessagesWhereverTheCutAndInEitherOrder) {
  std::vector<uint8_t> bytes = framed(dns_query(1));
  for (const uint8_t byte : framed(dns_query(2))) bytes.push_back(byte);
  for (size_t cut = 1; cut < bytes.size(); cut++) {
    for (const bool reordered : {false, true}) {
      DnsStream stream;
      stream.start_at_zero();
      std::vector<int> ids;
      for (const bool second : {reordered, !reordered}) {
        const Bytes piece = second ? Bytes(bytes).subspan(cut) : Bytes(bytes).first(cut);
        for (const auto& found : stream.add(second ? cut : 0, piece.size(), piece))
          ids.push_back(found.message.id);
      }
      EXPECT_EQ(ids, (std::vector{1, 2})) << cut;
    }
  }
}

TEST(DnsStream, ARetransmissionIsNoNewMessage) {
  const std::vector<uint8_t> bytes = framed(dns_query(1));
  DnsStream stream;
  EXPECT_EQ(stream.add(0, bytes.size(), bytes).size(), 1);
  EXPECT_EQ(stream.add(0, bytes.size(), bytes).size(), 0);
}

TEST(DnsStream, KnowsWhenItCouldNotRead) {
  DnsStream stream;
  EXPECT_TRUE(stream.add(0, 40, {}).empty());
  EXPECT_TRUE(stream.is_blind());
}

TEST(DnsStream, FindsItsStepAgainAfterBytesThatArrivedUnseen) {
  const std::vector<uint8_t> bytes = framed(dns_query(1));
  const int64_t size = std::ssize(bytes);
  DnsStream stream;
  stream.start_at_zero();
  EXPECT_TRUE(stream.add(size, size, bytes).empty());
  stream.note_received(0);
  EXPECT_FALSE(stream.is_blind());
  stream.note_received(size * 2);
  ASSERT_TRUE(stream.is_blind());
  stream.skip_uncaptured();
  EXPECT_EQ(stream.add(size * 2, size, bytes).size(), 1);
}

}  // namespace
}  // namespace dnstrace
