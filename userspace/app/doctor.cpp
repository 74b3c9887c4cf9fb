// Attaches everything as a trace would, says how that went, and takes it out again.
#include <fmt/core.h>

#include <cstdio>

#include "app/commands.h"
#include "app/stop_signals.h"
#include "base/log.h"
#include "dataplane/data_plane.h"
#include "kernel/host.h"
#include "session/attached_node.h"

namespace dnstrace {
namespace {

std::string row(std::string_view name, std::string_view value) {
  return fmt::format("{:<16}{}\n", name, printable(value));
}

std::string describe_node(const std::string& name, LiveNode& node) {
  const Topology& topology = node.topology(monotonic_now());
  std::vector<std::string> uplinks;
  for (const Link& link : topology.links) {
    if (topology.uplinks.contains(link.ifindex)) uplinks.push_back(link.name);
  }
  return fmt::format("{}, {}, {}", name, counted(node.pod_count(), "pod", "pods"),
                     uplinks.empty() ? "no default route" : "uplink " + join(uplinks, ", "));
}

std::string describe(const ClusterDns& dns) {
  if (dns.addresses.empty()) return "not found in the kubelet's configuration or a pod's resolv.conf";
  std::string text;
  for (const Address& address : dns.addresses) text += address.to_string() + ", ";
  return fmt::format("{}{}from {}", text, dns.domain.empty() ? "" : "domain " + dns.domain + ", ",
                     dns.source);
}

std::string describe_hook(const HookStatus& status) {
  std::string state(status.mechanism());
  if (status.state == HookStatus::State::missing) state = "MISSING";
  if (status.state == HookStatus::State::not_needed || status.state == HookStatus::State::awaiting_feature)
    state = "not needed";
  if (status.state == HookStatus::State::awaiting_module) state = "idle";
  std::string line = fmt::format("  {:<25} {:<16}{}", status.hook->name, state, status.hook->shows);
  if (status.state == HookStatus::State::awaiting_module)
    line += fmt::format(" (once {} loads)", status.hook->module.name);
  return line + '\n';
}

std::string describe(const Settings& settings, AttachedNode& attached) {
  const Tracer& tracer = *attached.tracer;
  const TcHooks* tc = tracer.tc();
  std::string text = row("kernel", kernel_release());
  text += row("BTF", settings.capture.btf_file.empty() ? "the kernel's own" : settings.capture.btf_file);
  text += row("node", describe_node(settings.node_name, attached.node));
  text += row("data path", join(detect_data_path(attached.node, monotonic_now()), ", "));
  text += row("pod names", counted(attached.node.pods().list().size(), "pod", "pods") +
                               " named; 'dnstrace pods' lists them");
  text += row("cluster DNS", describe(attached.node.cluster_dns()));
  text += row("drop reasons", tracer.has_drop_reasons() ? "yes" : "no; they came with Linux 5.17");
  text += row("tc", tc != nullptr ? fmt::format("{} on {}", tc->mechanism(),
                                                counted(tc->attached_count(), "device", "devices"))
                                  : "off");
  text += row(kDirectReading,
              tracer.reads_directly()
                  ? "yes"
                  : "no: each packet costs more; it needs Linux 6.2, its own BTF, and no --without");
  text += row(kPageReading, tracer.reads_pages() ? "yes: TCP payloads are read on every path"
                                                 : "no: TCP payloads are read only at tc hooks");
  text += "hooks\n";
  for (const HookStatus& status : tracer.hooks()) text += describe_hook(status);

  text += "\nOnly with --standby, and until a failure wakes it, dnstrace cannot see:\n";
  for (const std::string_view spot : kStandbyBlindSpots)
    text += fmt::format("  {}\n", spot.substr(spot.find(", ") + 2));

  std::vector<std::string> spots = tracer.blind_spots();
  for (std::string& spot : attached.node.blind_spots()) spots.push_back(std::move(spot));
  text += spots.empty() ? "\ndnstrace can trace here, with no blind spots.\n"
                        : "\ndnstrace can trace here, but cannot see:\n";
  for (const std::string& spot : spots) text += fmt::format("  {}\n", printable(spot));
  return text;
}

}  // namespace

ExitStatus run_doctor(const Options& /*options*/, const Settings& settings) {
  const StopSignals signals;
  const auto node = LiveNode::open(settings.node_netns, settings.host_root);
  if (!node) return fail(node.error(), kCannotTrace);
  auto attached = AttachedNode::start(settings, **node);
  if (!attached) return fail(attached.error(), kCannotTrace);
  std::fputs(describe(settings, *attached).c_str(), stdout);
  std::fflush(stdout);
  return kDone;
}

}  // namespace dnstrace
