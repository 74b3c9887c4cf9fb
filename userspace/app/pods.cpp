// Lists the pods that can be named from the node alone. It loads no BPF.
#include <fmt/core.h>
#include <unistd.h>

#include "app/commands.h"
#include "app/results.h"
#include "kernel/host.h"
#include "node/live_node.h"
#include "output/json_printer.h"

namespace dnstrace {
namespace {

using Row = std::array<std::string, 4>;

template <typename Item>
std::string listed(const std::vector<Item>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Item& item : items) names.push_back(item.to_string());
  return names.empty() ? "-" : join(names, ",");
}

std::string table(std::vector<Row> rows) {
  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); i++)
      widths[i] = std::max(widths[i], (row[i] = printable(row[i])).size());
  }
  std::string text;
  for (const Row& row : rows)
    text += fmt::format("{:<{}}  {:<{}}  {:<{}}  {}\n", row[0], widths[0], row[1], widths[1], row[2],
                        widths[2], row[3]);
  return text;
}

}  // namespace

ExitStatus run_pods(const Options& options, const Settings& settings) {
  if (geteuid() != 0 && !may_enter_namespaces())
    return fail({"finding pods needs root; run it with sudo"}, kCannotTrace);
  const auto opened = LiveNode::open(settings.node_netns, settings.host_root);
  if (!opened) return fail(opened.error(), kCannotTrace);
  LiveNode& node = **opened;
  std::vector<Row> rows{{"POD", "ADDRESSES", "NAMESERVERS", "NETNS"}};
  std::string json;
  for (const LocalPod& pod : node.pods().list()) {
    const ResolvConf resolver = node.pods().resolv_conf_of(pod).value_or(ResolvConf());
    for (const std::string& problem : resolver.problems)
      log::warn(fmt::format("pod {}: {}", pod.name, problem));
    const std::string path = pod.on_host_network ? "" : node.name_of(pod.netns).path;
    rows.push_back({pod.name, listed(pod.addresses), listed(resolver.servers),
                    pod.on_host_network ? "the host's" : path});
    json += JsonPrinter({settings.node_name}).pod(pod, resolver, path, monotonic_now());
  }
  if (rows.size() == 1) log::info("no container runtime's files or cgroups name a pod on this node");
  for (const std::string& spot : node.blind_spots()) log::info("cannot see " + spot);
  return write_results(STDOUT_FILENO, options.format == Options::Format::json ? json : table(std::move(rows)))
             ? kDone
             : kBadUsage;
}

}  // namespace dnstrace
