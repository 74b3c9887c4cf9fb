// What a namespace shows only under /proc. Reading it loads no module.
#pragma once

#include <map>

#include "kernel/netns.h"
#include "model/network.h"

namespace dnstrace {

using Counters = std::map<std::string, int64_t>;

struct NetlinkSocket {
  int protocol = 0;
  uint32_t port = 0;
  uint64_t inode = 0;
};

// `path` is below /proc/sys.
Result<int64_t> read_sysctl(const Netns& netns, const std::string& path);
Result<Counters> read_counters(const Netns& netns);
// The devices to which a packet socket is bound that takes every protocol.
Result<std::vector<uint32_t>> read_tapped_devices(const Netns& netns);
// Both are empty while IPVS is not loaded.
Result<std::vector<IpvsService>> read_ipvs_services(const Netns& netns);
Result<std::vector<IpvsFlow>> read_ipvs_flows(const Netns& netns);
Result<std::vector<NetlinkSocket>> read_netlink_sockets(const Netns& netns);
// `pids` are the processes that may read them.
Result<std::vector<NetfilterQueue>> read_netfilter_queues(const Netns& netns,
                                                          const std::vector<uint32_t>& pids);

void parse_counters(std::string_view text, bool one_a_line, Counters& counters);
std::vector<uint32_t> parse_tapped_devices(std::string_view text);
std::vector<NetlinkSocket> parse_netlink_sockets(std::string_view text);
// Each with the netlink port of its reader.
std::vector<std::pair<NetfilterQueue, uint32_t>> parse_netfilter_queues(std::string_view text);
std::vector<IpvsService> parse_ipvs_services(std::string_view text);
std::vector<IpvsFlow> parse_ipvs_flows(std::string_view text);

}  // namespace dnstrace
