#include <gtest/gtest.h>

#include "model/http.h"
#include "node/resolv_conf.h"
#include "samples.h"

namespace dnstrace {
namespace {

TEST(Text, ControlsAndBadUtf8BecomeEscapes) {
  EXPECT_EQ(printable("é \x1b[2J\n\xff\xc2\x9b"), R"(é \x1b[2J\x0a\xff\xc2\x9b)");
}

TEST(Text, AQuotedWordStaysOneWord) {
  EXPECT_EQ(shell_quote("cali-1.2"), "cali-1.2");
  EXPECT_EQ(shell_quote("a'; $(b)"), R"('a'\''; $(b)')");
  EXPECT_EQ(shell_quote(""), "''");
}

TEST(Duration, TakesUnitsAndRefusesNonsense) {
  EXPECT_EQ(parse_duration("1.5m"), 90s);
  EXPECT_EQ(parse_duration("2"), 2s);
  for (const char* bad : {"", "0s", "-1s", "5x", "nan", "inf", "1e99s", "99999999999999h"})
    EXPECT_FALSE(parse_duration(bad)) << bad;
}

TEST(Address, EndpointsOfBothFamiliesSurviveARoundTrip) {
  for (const char* text : {"10.0.0.1:80", "[fd00::1]:53"}) EXPECT_EQ(endpoint(text).to_string(), text);
  for (const char* bad : {"10.0.0.1:0", "10.0.0.1:65536", "[10.0.0.1]:80", "host:80", "10.0.0"})
    EXPECT_FALSE(Endpoint::parse(bad)) << bad;
}

TEST(Address, APrefixEndsInTheMiddleOfAByte) {
  const Prefix block = Prefix::parse("10.1.5.64/26").value();
  EXPECT_TRUE(block.contains(ip("10.1.5.127")));
  EXPECT_FALSE(block.contains(ip("10.1.5.128")));
  EXPECT_FALSE(Prefix::parse("0.0.0.0/0")->contains(ip("::1")));
  EXPECT_FALSE(Prefix::parse("10.0.0.0/33"));
}

TEST(Http, ReadsPathAndStatusButNotTls) {
  EXPECT_EQ(http_request_path("GET /ready?a=1 HTTP/1.1\r\n"), "/ready?a=1");
  EXPECT_EQ(http_response_status("HTTP/1.1 503 Busy\r\n"), 503);
  EXPECT_FALSE(http_request_path("\x16\x03\x01 /x"));
  EXPECT_FALSE(http_response_status("HTTP/1.1 50"));
}

TEST(ResolvConf, ReadsUntidyFiles) {
  EXPECT_EQ(
      parse_nameservers(
          "# nameserver 10.0.0.1\r\nnameserver\t10.0.0.2 # ours\r\nnameserver oops\nnameserver fe80::1%eth0"),
      (std::vector{ip("10.0.0.2"), ip("fe80::1")}));
}

}  // namespace
}  // namespace dnstrace
