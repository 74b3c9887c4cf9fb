#include <gtest/gtest.h>

#include "base/quantities.h"
#include "dataplane/data_plane.h"
#include "kernel/processes.h"
#include "model/http.h"
#include "node/proc_net.h"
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
  for (const char* bad : {"", "0s", "-1s", "5x", "nan", "inf", "1e99s", "99999999999999h", "1h30", "1m1m",
                          "30m1h", "1,5s", "s", "1.2.3s"})
    EXPECT_FALSE(parse_duration(bad)) << bad;
  for (const char* same : {"1h30m", "1H30M", "1h 30min", " 90 minutes\r", "0d1.5h", "1h29m60s", "5400"})
    EXPECT_EQ(parse_duration(same), 90min) << same;
}

TEST(Size, TakesTheUsualSpellings) {
  for (const char* same :
       {"1536M", "1536Mi", "1536mb", "1536 MiB", "1.5G", "1.5gi", "1610612736", "1610612736B"})
    EXPECT_EQ(parse_size(same), 1536 << 20) << same;
  EXPECT_EQ(parse_size("64", 1024), parse_size("64k", 1024));
  for (const char* bad : {"", "M", "1.5", "-1M", "1,5G", "1G5", "5Mbit", "1e3", "99999999999T"})
    EXPECT_FALSE(parse_size(bad)) << bad;
}

TEST(Address, EndpointsOfBothFamiliesSurviveARoundTrip) {
  for (const char* text : {"10.0.0.1:80", "[fd00::1]:53"}) EXPECT_EQ(endpoint(text).to_string(), text);
  for (const char* bad : {"10.0.0.1:0", "10.0.0.1:65536", "[10.0.0.1]:80", "host:80", "10.0.0"})
    EXPECT_FALSE(Endpoint::parse(bad)) << bad;
}

TEST(Address, TextAfterANulIsNotPassedOver) {
  EXPECT_FALSE(Address::parse(std::string("10.0.0.1") + '\0' + "x"));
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
  EXPECT_FALSE(http_response_status("HTTP/1.1 -03 Busy\r\n"));
}

TEST(Ipvs, ReadsBothFamiliesAndLeavesOutDrainedServers) {
  const auto services = parse_ipvs_services(
      "Prot LocalAddress:Port Scheduler Flags\n  -> RemoteAddress:Port Forward Weight ActiveConn InActConn\n"
      "UDP  0A60000A:0035 rr \n  -> 0AF40109:0035      Masq    1      0          0\n  -> 0AF40209:0035      "
      "Masq    0      0          3\n"
      "FWM  00000001 rr \n  -> 0AF40309:0035      Masq    1      0          0\n"
      "TCP  [fd00:0096:0000:0000:0000:0000:0000:0010]:0035 rr \n");
  ASSERT_EQ(services.size(), 2);
  EXPECT_EQ(services[0].servers, std::vector{endpoint("10.244.1.9:53")});
  EXPECT_EQ(services[1].address, endpoint("[fd00:96::10]:53"));
}

TEST(Ipvs, AFlowsTimeCannotOverflow) {
  const auto expires = [](const std::string& seconds) {
    return parse_ipvs_flows("UDP 0AF40105 9C40 0A60000A 0035 0AF40109 0035 UDP " + seconds).at(0).expires;
  };
  EXPECT_EQ(expires("300"), 300s);
  EXPECT_EQ(expires("900000000000"), 0s);
}

TEST(ProcessStatus, AnAgeLiesWithinTheUptime) {
  const auto age = [](const std::string& ticks) {
    return parse_process_status("7 (a) b) S 1 7 7 0 -1 0 1 0 0 0 0 0 0 0 20 0 1 0 " + ticks + " 1\n", 1h).age;
  };
  EXPECT_EQ(age("6000"), 59min);
  EXPECT_EQ(age("-1"), 1h);
  EXPECT_EQ(age("9000000000000000"), 0s);
}

TEST(ServiceName, ComesFromChainsOrComments) {
  const auto name = [](const std::string& chain, const std::string& comment) {
    Service service;
    describe_service({.name = chain.starts_with("KUBE-") ? "nat" : "kube-proxy"}, {chain}, {comment},
                     service);
    return service.name + " " + service.port_name;
  };
  EXPECT_EQ(name("service-FY5PMXPG-kube-system/kube-dns/udp/dns", ""), "kube-system/kube-dns dns");
  EXPECT_EQ(name("endpoint-ABCDEFGH-shop/dns/tcp/__10.0.0.1/53", ""), "shop/dns ");
  EXPECT_EQ(name("KUBE-SVC-TCOU7JCQXEZGVUNU", "system_0/kube-system/kube-dns:dns cluster IP"),
            "system_0/kube-system/kube-dns dns");
  EXPECT_EQ(name("KUBE-SERVICES", "kubernetes service portals"), " ");
  EXPECT_EQ(name("X", "10.0.0.0/8 is ours"), " ");
}

}  // namespace
}  // namespace dnstrace
