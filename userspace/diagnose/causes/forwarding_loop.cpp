#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/sockets.h"

namespace dnstrace::causes {
namespace {

// A child that listens for itself is no worker of its parent.
bool is_another_server(const Case& facts, const Listener& server) {
  const Journey& journey = facts.journey;
  if (!server.pid_is_global || server.pid == journey.process.pid) return false;
  const auto listeners = facts.node.listeners(journey.client_netns, journey.protocol, journey.start);
  return any_of(items(listeners), [&](const Listener& each) { return each.pid == journey.process.pid; });
}

// kube-dns's sidecar and CoreDNS's loop check ask their own pod too, but not in answer to the same question.
std::optional<Finding> find_forwarding_loop(const Case& facts) {
  constexpr uint16_t kRepeatedly = 3;
  const Journey& journey = facts.journey;
  const SelfQuery& chain = journey.self_query;
  if (chain.depth == 0 || (chain.depth < kRepeatedly && !chain.began_elsewhere)) return std::nullopt;
  // A server that crashed on finding the loop has no socket left to compare.
  const auto server = facts.server();
  if (server ? !server->is_owned_by(journey.process) : chain.depth < kRepeatedly) return std::nullopt;
  if (server && is_another_server(facts, *server)) return std::nullopt;
  const std::string process(journey.process.name.view());
  const std::string upstream = journey.asked.dst.address.to_string();
  // A server may also look a name up for its own needs.
  return Finding{
      .confidence = chain.is_prompt ? Confidence::observed : Confidence::inferred,
      .explanation =
          fmt::format("{} {} forwards queries to {}, which is itself, and so receives its own question again",
                      process, facts.place(journey.client_netns), upstream),
      .confirm = fmt::format("cat /proc/{}/root/etc/resolv.conf", server ? server->pid : journey.process.pid),
      .fix = journey.asked.dst.address.is_loopback()
                 ? fmt::format("if its pod inherited 'nameserver {}' from the node, point the kubelet's "
                               "resolvConf at /run/systemd/resolve/resolv.conf and recreate the DNS pods; "
                               "otherwise correct the upstream in the server's own configuration",
                               upstream)
                 : "point the server, or the kubelet's resolvConf, at an upstream resolver outside the "
                   "cluster, and recreate the DNS pods",
      .evidence = {socket_evidence(facts, journey.asked.dst, process)}};
}

}  // namespace

Cause forwarding_loop() {
  return {
      .id = "forwarding-loop",
      .rank = 100,
      .meaning =
          "A DNS server forwards to itself, most often because its pod inherited 'nameserver 127.0.0.53'.",
      .names = "the process, its namespace and the address",
      .usual_fix =
          "Point the kubelet's resolvConf at /run/systemd/resolve/resolv.conf, and recreate the DNS pods.",
      .test = find_forwarding_loop,
      .culprit = Culprit::server};
}

}  // namespace dnstrace::causes
