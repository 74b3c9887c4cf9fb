// The files of /proc.
#include <sstream>

#include "kernel/processes.h"
#include "kernel/symbols.h"
#include "node/proc_net.h"
#include "node/sockets.h"
#include "target.h"

namespace dnstrace::fuzz {
namespace {

void proc_net(std::string_view input) {
  parse_ipvs_services(input);
  parse_netlink_sockets(input);
  parse_netfilter_queues(input);
  for (const IpvsFlow& flow : parse_ipvs_flows(input)) require(flow.expires >= 0s);
  Counters counters;
  for (const bool is_snmp6 : {false, true}) parse_counters(input, is_snmp6, counters);
  std::map<std::string, Listener> listeners;
  for (const Protocol protocol : {Protocol::tcp, Protocol::udp}) {
    std::istringstream file{std::string(input)};
    parse_socket_table(file, protocol, listeners);
  }
}

void proc_stat(std::string_view input) {
  const ProcessStatus status = parse_process_status(input, 1h);
  require(contains(input, status.name) && status.age <= 1h);
}

void kallsyms(std::string_view input) {
  const UniqueFd file = file_holding(input);
  const SymbolTable symbols({"ip_rcv"}, "/proc/self/fd/" + std::to_string(file.get()));
  require(!symbols.has("ip_rcv") || contains(input, "ip_rcv"));
  for (const uint64_t address : {uint64_t{0}, symbols.address_of("ip_rcv") + 1, UINT64_MAX})
    require(contains(input, symbols.function_at(address)));
}

void modules(std::string_view input) {
  for (const std::string& name : parse_loaded_modules(input))
    require(contains(input, name) && !contains(name, " "));
}

const Target kProcNet("proc-net", 2000, proc_net);
const Target kProcStat("proc-stat", 5000, proc_stat);
const Target kKallsyms("kallsyms", 3000, kallsyms);
const Target kModules("modules", 3000, modules);

}  // namespace
}  // namespace dnstrace::fuzz
