#include "analysis/causes/case.h"

#include <fmt/core.h>

#include <cstring>

namespace dnstrace {

const Fate* Case::last_fate() const {
  if (journey.reply) return &*journey.reply;
  return journey.request ? &*journey.request : nullptr;
}

const Fate* Case::dropped() const {
  const Fate* fate = last_fate();
  return outcome == Outcome::dropped && fate != nullptr && fate->end == Fate::End::dropped ? fate : nullptr;
}

bool Case::found_no_socket(const Fate& fate) const {
  const Hop& drop = fate.last();
  // A tunnel packet that finds no socket says nothing about the port inside it.
  if (fate.end != Fate::End::dropped || drop.tunnel != Tunnel::none) return false;
  if (drop.reason == "NO_SOCKET") return true;
  if (!drop.reason.empty() && drop.reason != "NOT_SPECIFIED") return false;
  // Before drop reasons, these functions also dropped bad checksums, but without telling the sender.
  if (drop.function == "tcp_v4_rcv" || drop.function == "tcp_v6_rcv") return journey.reset;
  const Hop* reject = fate.find_last(Step::reject);
  return (drop.function == "__udp4_lib_rcv" || drop.function == "__udp6_lib_rcv") && reject != nullptr &&
         reject->rejection.is_port_unreachable();
}

bool Case::reply_found_client_gone() const {
  if (journey.kind != Kind::dns || !journey.reply) return false;
  const Hop& last = journey.reply->last();
  if (last.netns != journey.client_netns || last.tuple != journey.asked.reversed()) return false;
  const bool closed_tcp =
      journey.client_closed && (last.function == "tcp_v4_rcv" || last.function == "tcp_v6_rcv");
  return closed_tcp || found_no_socket(*journey.reply);
}

std::optional<Duration> Case::latency() const {
  if (outcome == Outcome::unknown) return std::nullopt;
  if (journey.answered_at) return *journey.answered_at - journey.start;
  if (journey.reply && reply_found_client_gone()) return journey.reply->last().time - journey.start;
  return std::nullopt;
}

Endpoint Case::backend() const {
  return journey.request ? journey.request->last().tuple.dst : journey.asked.dst;
}

std::string Case::server_process() const {
  const Hop* arrival = journey.request ? journey.request->find_last(Step::deliver) : nullptr;
  if (arrival == nullptr) return {};
  std::string process;
  for (const Listener& listener :
       node.listeners(arrival->netns, journey.protocol, arrival->time).value_or(std::vector<Listener>())) {
    if (listener.endpoint == arrival->tuple.dst) return listener.process;
    if (listener.endpoint.port == arrival->tuple.dst.port && listener.endpoint.address.is_unspecified()) {
      process = listener.process;
    }
  }
  return process;
}

std::string_view Case::packet_name() const {
  const bool is_reply = journey.reply || (journey.failed_call && journey.failed_call->leg == Leg::reply);
  const bool is_dns = journey.kind == Kind::dns;
  if (journey.connecting && is_reply) return "the server's SYN-ACK";
  if (journey.connecting) return is_dns ? "the DNS connection's SYN" : "the probe's SYN";
  if (is_reply) return is_dns ? "the answer" : "the probe's response";
  if (is_dns) return "the query";
  return journey.request ? "the probe's request" : "the probe";
}

std::string Case::server_name() const {
  const std::string process = server_process();
  return fmt::format("{} at {}", process.empty() ? "the server" : process, backend().to_string());
}

std::string Case::place(NetnsId netns) const {
  const std::string label = node.name_of(netns).label;
  return label == "node" ? "on the node" : "in " + label;
}

std::string Case::command_in(NetnsId netns, std::string_view command) const {
  const NamespaceName name = node.name_of(netns);
  if (name.is_own) return std::string(command);
  if (!name.path.empty()) return fmt::format("nsenter --net={} {}", shell_quote(name.path), command);
  return fmt::format("nsenter --net=/proc/\"$(lsns -no PID {} | head -n 1 | tr -d ' ')\"/ns/net {}", netns,
                     command);
}

std::string_view errno_name(int error) {
  const char* name = strerrorname_np(error);
  return name != nullptr ? name : "";
}

Evidence::Value text_or_null(std::string_view text) {
  if (text.empty()) return {};
  return std::string(text);
}

}  // namespace dnstrace
