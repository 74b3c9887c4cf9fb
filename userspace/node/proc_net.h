// What a namespace shows only under /proc. Reading it loads no module.
#pragma once

#include <map>

#include "kernel/netns.h"
#include "model/network.h"

namespace dnstrace {

using Counters = std::map<std::string, int64_t>;

// `path` is below /proc/sys.
Result<int64_t> read_sysctl(const Netns& netns, const std::string& path);
Result<Counters> read_counters(const Netns& netns);
// The devices to which a packet socket is bound that takes every protocol.
Result<std::vector<uint32_t>> read_tapped_devices(const Netns& netns);
// Both are empty while IPVS is not loaded.
Result<std::vector<IpvsService>> read_ipvs_services(const Netns& netns);
Result<std::vector<IpvsFlow>> read_ipvs_flows(const Netns& netns);

void parse_counters(std::string_view text, bool is_snmp6, Counters& counters);
std::vector<uint32_t> parse_tapped_devices(std::string_view text);
std::vector<IpvsService> parse_ipvs_services(std::string_view text);
std::vector<IpvsFlow> parse_ipvs_flows(std::string_view text);

}  // namespace dnstrace
