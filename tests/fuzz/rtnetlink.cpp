// Netlink's attributes, and the messages of rtnetlink.
#include "node/rtnetlink.h"

#include "node/encryption.h"
#include "node/link_layer.h"
#include "target.h"

// An id in the input must not reach a program of the machine that runs the fuzzer.
extern "C" int bpf_prog_get_fd_by_id(uint32_t /*id*/) {
  return -1;
}

namespace dnstrace::fuzz {
namespace {

void require_inside(ByteSpan whole, int depth) {
  Attributes(whole).for_each([&](uint16_t, ByteSpan value) {
    require(value.data() > whole.data() && value.data() + value.size() <= whole.data() + whole.size());
    if (depth > 0) require_inside(value, depth - 1);
  });
}

void attributes(std::string_view input) {
  require_inside(bytes_in(input), 8);
}

void rtnetlink(std::string_view input) {
  const NetlinkMessage message{0, bytes_in(input)};
  std::vector<Link> links;
  if (auto link = parse_link(message)) links.push_back(std::move(*link));
  if (const auto address = parse_address(message)) require_harmless(address->prefix.to_string());
  if (const auto route = parse_route(message)) require(!describe(*route, links).empty());
  if (const auto rule = parse_policy_rule(message)) require(!describe(*rule).empty());
  parse_neighbour_table(message);
  parse_tc_filter(message);
  parse_neighbour(message);
  parse_port_vlans(message);
  parse_ipsec_state(message);
  if (const auto policy = parse_ipsec_policy(message)) require(!describe(*policy).empty());
  std::vector<WireGuardPeer> peers;
  parse_wireguard_peers(message, 1h, peers);
}

const Target kAttributes("netlink-attributes", 5000, attributes);
const Target kRtnetlink("rtnetlink", 5000, rtnetlink);

}  // namespace
}  // namespace dnstrace::fuzz
