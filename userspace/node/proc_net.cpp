#include "node/proc_net.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netlink.h>

#include <cerrno>

#include "node/sockets.h"

namespace dnstrace {
namespace {

// Bounds the time that a table of a million flows can take.
constexpr size_t kMostBytes = 8 << 20;

// Empty if there is no such file.
Result<std::string> read_in(const Netns& netns, const std::string& path) {
  const auto visit = NetnsVisit::enter(netns);
  if (!visit) return visit.error();
  const auto file = open_file(path, O_RDONLY);
  if (!file) return file.error().code == ENOENT ? Result<std::string>(std::string()) : file.error();
  return read_all(file->get(), kMostBytes);
}

// IPv4 addresses and all ports are in hexadecimal.
Endpoint ipvs_endpoint(std::string_view address, std::string_view port) {
  if (address.starts_with('[')) address = address.substr(1, address.size() - 2);
  const Address ipv4(htonl(parse_number<uint32_t>(address, 16).value_or(0)), 0, false);
  return {Address::parse(address).value_or(ipv4), parse_number<uint16_t>(port, 16).value_or(0)};
}

Endpoint ipvs_endpoint(std::string_view both) {
  const size_t colon = both.rfind(':');
  return ipvs_endpoint(both.substr(0, colon), both.substr(colon + 1));
}

std::optional<Protocol> protocol_named(std::string_view name) {
  if (name != "UDP" && name != "TCP") return std::nullopt;
  return name == "UDP" ? Protocol::udp : Protocol::tcp;
}

}  // namespace

Result<int64_t> read_sysctl(const Netns& netns, const std::string& path) {
  const auto text = read_in(netns, "/proc/sys/" + path);
  if (!text) return text.error();
  const auto number = parse_number<int64_t>(std::string_view(*text).substr(0, text->find('\n')));
  if (!number) return Error{"no sysctl " + path};
  return *number;
}

void parse_counters(std::string_view text, bool one_a_line, Counters& counters) {
  // Otherwise a line of names is followed by one of values.
  std::vector<std::string_view> names;
  for (const std::string_view line : split(text, "\n")) {
    const auto words = split(line, " \t:");
    if (one_a_line && words.size() == 2)
      counters[std::string(words[0])] = parse_number<int64_t>(words[1]).value_or(0);
    for (size_t i = 1; names.size() == words.size() && i < words.size() && names[0] == words[0]; i++) {
      counters[std::string(names[0]).append(names[i])] = parse_number<int64_t>(words[i]).value_or(0);
    }
    names = words;
  }
}

Result<Counters> read_counters(const Netns& netns) {
  Counters counters;
  for (const std::string file : {"snmp", "netstat", "snmp6", "xfrm_stat"}) {
    const auto text = read_in(netns, "/proc/thread-self/net/" + file);
    if (!text) return text.error();
    parse_counters(*text, file == "snmp6" || file == "xfrm_stat", counters);
  }
  return counters;
}

std::vector<IpvsService> parse_ipvs_services(std::string_view text) {
  std::vector<IpvsService> services;
  bool in_service = false;
  for (const std::string_view line : split(text, "\n")) {
    const auto words = split(line, " ");
    if (words.size() < 3) continue;
    if (words[0] != "->") {
      const auto protocol = protocol_named(words[0]);
      in_service = protocol.has_value();
      if (protocol) services.push_back({*protocol, ipvs_endpoint(words[1])});
    } else if (in_service && words.size() > 3 && words[3] != "0") {
      services.back().servers.push_back(ipvs_endpoint(words[1]));
    }
  }
  return services;
}

std::vector<IpvsFlow> parse_ipvs_flows(std::string_view text) {
  std::vector<IpvsFlow> flows;
  for (const std::string_view line : split(text, "\n")) {
    const auto words = split(line, " ");
    const auto protocol = words.size() >= 9 ? protocol_named(words[0]) : std::nullopt;
    if (!protocol) continue;
    flows.push_back({*protocol,
                     {ipvs_endpoint(words[1], words[2]), ipvs_endpoint(words[3], words[4])},
                     ipvs_endpoint(words[5], words[6]),
                     parse_number<uint32_t>(words[8]).value_or(0) * 1s});
  }
  return flows;
}

// "sk RefCnt Type Proto Iface R Rmem User Inode", where protocol 3 is ETH_P_ALL.
std::vector<uint32_t> parse_tapped_devices(std::string_view text) {
  std::vector<uint32_t> devices;
  for (const std::string_view line : split(text, "\n")) {
    const auto words = split(line, " ");
    if (words.size() > 4 && words[3] == "0003")
      devices.push_back(parse_number<uint32_t>(words[4]).value_or(0));
  }
  return devices;
}

Result<std::vector<uint32_t>> read_tapped_devices(const Netns& netns) {
  const auto text = read_in(netns, "/proc/thread-self/net/packet");
  if (!text) return text.error();
  return parse_tapped_devices(*text);
}

// "sk Eth Pid Groups Rmem Wmem Dump Locks Drops Inode"
std::vector<NetlinkSocket> parse_netlink_sockets(std::string_view text) {
  std::vector<NetlinkSocket> sockets;
  for (const std::string_view line : split(text, "\n")) {
    const auto words = split(line, " ");
    if (const auto protocol = words.size() >= 10 ? parse_number<int>(words[1]) : std::nullopt)
      sockets.push_back({*protocol, parse_number<uint32_t>(words[2]).value_or(0),
                         parse_number<uint64_t>(words[9]).value_or(0)});
  }
  return sockets;
}

Result<std::vector<NetlinkSocket>> read_netlink_sockets(const Netns& netns) {
  const auto text = read_in(netns, "/proc/thread-self/net/netlink");
  if (!text) return text.error();
  return parse_netlink_sockets(*text);
}

// The queue, its reader's port, the packets that wait, two fields on copying, and two counts of drops.
std::vector<std::pair<NetfilterQueue, uint32_t>> parse_netfilter_queues(std::string_view text) {
  std::vector<std::pair<NetfilterQueue, uint32_t>> queues;
  for (const std::string_view line : split(text, "\n")) {
    const auto words = split(line, " ");
    const auto number = [&](size_t field) { return parse_number<uint32_t>(words[field]).value_or(0); };
    if (words.size() >= 7)
      queues.push_back({{static_cast<uint16_t>(number(0)), number(2), number(5) + number(6)}, number(1)});
  }
  return queues;
}

Result<std::vector<NetfilterQueue>> read_netfilter_queues(const Netns& netns,
                                                          const std::vector<uint32_t>& pids) {
  const auto text = read_in(netns, "/proc/thread-self/net/netfilter/nfnetlink_queue");
  if (!text) return text.error();
  std::vector<NetfilterQueue> queues;
  if (text->empty()) return queues;
  const auto sockets = read_netlink_sockets(netns);
  if (!sockets) return sockets.error();
  for (auto& [queue, port] : parse_netfilter_queues(*text)) {
    for (const NetlinkSocket& socket : *sockets) {
      if (socket.protocol == NETLINK_NETFILTER && socket.port == port)
        queue.process = owner_of_socket(socket.inode, pids);
    }
    queues.push_back(std::move(queue));
  }
  return queues;
}

Result<std::vector<IpvsService>> read_ipvs_services(const Netns& netns) {
  const auto text = read_in(netns, "/proc/thread-self/net/ip_vs");
  if (!text) return text.error();
  return parse_ipvs_services(*text);
}

Result<std::vector<IpvsFlow>> read_ipvs_flows(const Netns& netns) {
  const auto text = read_in(netns, "/proc/thread-self/net/ip_vs_conn");
  if (!text) return text.error();
  return parse_ipvs_flows(*text);
}

}  // namespace dnstrace
