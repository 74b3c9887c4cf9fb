// Short texts: the values of options, and the names in rules.
#include "dataplane/data_plane.h"
#include "metrics/server.h"
#include "model/resolv_conf.h"
#include "options/values.h"
#include "target.h"

namespace dnstrace::fuzz {
namespace {

void addresses(std::string_view input) {
  if (const auto prefix = Prefix::parse(input)) require(Prefix::parse(prefix->to_string()) == prefix);
  for (const auto& endpoint : {Endpoint::parse(input), MetricsServer::parse_address(input)}) {
    if (endpoint && endpoint->port != 0) require(Endpoint::parse(endpoint->to_string()) == endpoint);
  }
  if (const auto server = Nameserver::parse(input))
    require(Nameserver::parse(server->to_string()).has_value());
  if (Address::parse(input)) require(printable(input) == input);
}

void words(std::string_view input) {
  const std::string text = printable(input);
  require_harmless(text);
  require(printable(text) == text);
  require(parse_duration(input).value_or(1s) > 0s);
  parse_size(input);
  Service service;
  describe_service({.name = "kube-proxy"}, {std::string(input)}, {std::string(input)}, service);
  require(contains(input, service.name) && contains(input, service.port_name));
}

const Target kAddresses("addresses", 10000, addresses);
const Target kWords("words", 5000, words);

}  // namespace
}  // namespace dnstrace::fuzz
