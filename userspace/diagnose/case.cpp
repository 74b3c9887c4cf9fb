#include "diagnose/case.h"

#include <fmt/core.h>

#include <cstring>

#include "base/lists.h"
#include "dataplane/data_plane.h"

namespace dnstrace {

const Fate* Case::last_fate() const {
  if (journey.reply) return &*journey.reply;
  return journey.request ? &*journey.request : nullptr;
}

const Fate* Case::dropped() const {
  const Fate* fate = last_fate();
  return outcome == Outcome::dropped && fate != nullptr && fate->end == Fate::End::dropped ? fate : nullptr;
}

const Hop* Case::drop_outside_rules() const {
  const Fate* fate = dropped();
  return fate != nullptr && !fate->filter ? &fate->last() : nullptr;
}

const Hop* Case::drop_of(DropKind kind) const {
  const Hop* drop = drop_outside_rules();
  return drop != nullptr && drop->drop_kind == kind ? drop : nullptr;
}

bool Case::got_no_answer() const {
  return !journey.answered_at && !reply_found_client_gone();
}

bool Case::server_reported_error() const {
  constexpr int kFirstFailingStatus = 400;
  return (journey.dns.rcode && is_server_error(*journey.dns.rcode)) ||
         journey.probe.status >= kFirstFailingStatus;
}

bool Case::reply_has_wrong_source() const {
  if (!journey.reply) return false;
  const Hop& last = journey.reply->last();
  if (last.tuple.src == journey.asked.dst || last.netns != journey.client_netns ||
      last.tuple.dst != journey.asked.src)
    return false;
  return last.step == Step::deliver || found_no_socket(*journey.reply) ||
         (last.step == Step::drop && last.drop_kind == DropKind::tcp_input);
}

const Service& Case::service() const {
  // An early look was for the address in the packets.
  if (journey.service && !journey.socket_target) return *journey.service;
  if (!looked_up_service)
    looked_up_service =
        service_for(journey, journey.request ? &*journey.request : nullptr, knowledge, journey.start);
  return *looked_up_service;
}

std::optional<Passage> Case::node_passage() const {
  return journey.request ? first_node_passage(*journey.request, node) : std::nullopt;
}

std::optional<bool> Case::used_old_entry(const Passage& passage) const {
  if (passage.has(Note::new_entry)) return false;
  if (passage.has(Note::old_entry)) return true;
  std::optional<bool> old;
  for (const Hop& hop : passage.hops) {
    if (hop.conntrack == Conntrack::none || hop.tunnel != Tunnel::none) continue;
    // An entry that has never seen a reply stays "new" however old it is, and is in the table by the exit.

    if (hop.conntrack != Conntrack::fresh || (is_outbound(hop.step) && visibility.new_entries)) return true;
    if (hop.step == Step::drop) old = false;
  }
  return old;
}

std::optional<Link> Case::link_at(const Hop& hop) const {
  const auto links = node.links(hop.netns, hop.time);
  const Link* link =
      hop.ifindex != 0 ? find_link(items(links), hop.ifindex) : find_link(items(links), hop.device.view());
  return link != nullptr ? std::optional(*link) : std::nullopt;
}

std::optional<Link> Case::bridge_of(const Hop& hop, const Link& port) const {
  const auto links = node.links(hop.netns, hop.time);
  const Link* master = find_link(items(links), port.master);
  return master != nullptr && master->kind == "bridge" ? std::optional(*master) : std::nullopt;
}

bool Case::found_no_socket(const Fate& fate) const {
  const Hop& drop = fate.last();
  // A tunnel packet that finds no socket says nothing about the port inside it.
  if (fate.end != Fate::End::dropped || drop.tunnel != Tunnel::none) return false;
  if (drop.drop_kind == DropKind::no_socket) return true;
  if (drop.has_reason) return false;
  // Before drop reasons, TCP and UDP also dropped bad checksums, but without telling the sender.
  if (drop.drop_kind == DropKind::tcp_input) return journey.reset;
  // Standby does not see the ICMP error. UDP drops little else there, since it checks sums at the socket.
  if (visibility.on_standby) return drop.drop_kind == DropKind::udp_input;
  const Hop* reject = fate.find_last(Step::reject);
  return drop.drop_kind == DropKind::udp_input && reject != nullptr &&
         reject->rejection.is_port_unreachable();
}

bool Case::reply_found_client_gone() const {
  if (journey.kind != Kind::dns || !journey.reply) return false;
  const Hop& last = journey.reply->last();
  if (last.netns != journey.client_netns || last.tuple != journey.asked.reversed()) return false;
  const bool closed_tcp = journey.client_closed && last.drop_kind == DropKind::tcp_input;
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

std::optional<Listener> Case::server(Duration allowed_age) const {
  const Hop* arrival = journey.request ? journey.request->find_last(Step::deliver) : nullptr;
  if (arrival == nullptr) return std::nullopt;
  std::optional<Listener> found;
  const auto listeners = node.listeners(arrival->netns, journey.protocol, arrival->time - allowed_age);
  for (const Listener& listener : items(listeners)) {
    if (listener.endpoint == arrival->tuple.dst) return listener;
    if (listener.endpoint.port == arrival->tuple.dst.port && listener.endpoint.address.is_unspecified())
      found = listener;
  }
  return found;
}

std::string Case::server_process() const {
  return server().value_or(Listener()).process;
}

std::string_view Case::packet_name() const {
  if (const Fate* fate = last_fate(); fate != nullptr && is_encrypted(fate->last().tunnel)) {
    if (journey.kind != Kind::dns || (!journey.dns.question && !journey.connecting))
      return "the encrypted packet";
    return journey.reply ? "the encrypted answer" : "the encrypted query";
  }
  const bool is_reply = journey.reply || (journey.failed_call && journey.failed_call->leg == Leg::reply);
  const bool is_dns = journey.kind == Kind::dns;
  if (journey.kind == Kind::connection && !is_reply) return "the connection's SYN";
  if (journey.connecting && is_reply) return "the server's SYN-ACK";
  if (journey.connecting) return is_dns ? "the DNS connection's SYN" : "the probe's SYN";
  if (is_reply) return is_dns ? "the answer" : "the probe's response";
  if (is_dns) return "the query";
  return journey.request ? "the probe's request" : "the probe";
}

std::string_view Case::exchange_name() const {
  return journey.kind == Kind::dns     ? "the query"
         : journey.kind == Kind::probe ? "the probe"
                                       : "the connection";
}

std::string Case::server_name() const {
  const std::string process = server_process();
  const std::string pod = node.pod_at(backend().address, journey.start);
  return fmt::format("{}{} at {}", process.empty() ? "the server" : process,
                     pod.empty() ? "" : " in pod " + pod, backend().to_string());
}

std::string Case::place(NetnsId netns) const {
  if (const std::string pod = node.pod_in(netns, journey.start); !pod.empty()) return "in pod " + pod;
  const std::string label = node.name_of(netns).label;
  return label == "node" ? "on the node" : "in " + label;
}

std::string Case::place(const Hop& hop) const {
  const std::string_view device = hop.device.view();
  return device.empty() ? place(hop.netns) : fmt::format("at {} {}", device, place(hop.netns));
}

std::string Case::command_in(NetnsId netns, std::string_view command) const {
  const NamespaceName name = node.name_of(netns);
  if (name.is_own) return std::string(command);
  if (!name.path.empty()) return fmt::format("nsenter --net={} {}", shell_quote(name.path), command);
  return fmt::format("nsenter --net=/proc/\"$(lsns -no PID {} | head -n 1 | tr -d ' ')\"/ns/net {}", netns,
                     command);
}

void add_advice(const Case& facts, Trouble trouble, Finding& finding) {
  trouble.node = &facts.node;
  trouble.protocol = facts.journey.protocol;
  std::optional<Advice> advice = advise(trouble);
  if (!advice) return;
  if (!advice->meaning.empty()) finding.explanation += "; " + advice->meaning;
  finding.fix = std::move(advice->fix);
  if (advice->evidence) finding.evidence.push_back(std::move(*advice->evidence));
}

std::string repeat_traced(const Case& facts) {
  const Journey& journey = facts.journey;
  if (journey.kind != Kind::dns || journey.client_netns == 0) return "dnstrace --duration 30s";
  const std::string path = facts.node.name_of(journey.client_netns).path;
  return fmt::format("dnstrace check {}--server {}", path.empty() ? "" : "--netns " + shell_quote(path) + " ",
                     shell_quote(journey.target().to_string()));
}

std::string_view family_option(const Address& address) {
  return address.is_ipv6() ? "-6 " : "";
}

std::string list_briefly(std::vector<std::string> items) {
  constexpr size_t kMostNamed = 4;
  const size_t more = items.size() - std::min(items.size(), kMostNamed);
  items.resize(items.size() - more);
  return join(items, ", ") + (more > 0 ? fmt::format(" and {} more", more) : "");
}

// sysctl swaps dots and slashes, so that a device's name may hold dots.
std::string sysctl_name(std::string path) {
  for (char& letter : path) letter = letter == '/' ? '.' : letter == '.' ? '/' : letter;
  return path;
}

std::pair<std::string, std::optional<int64_t>> larger_sysctl(const Case& facts, NetnsId netns,
                                                             std::string_view device, std::string_view name,
                                                             Time time) {
  const auto read = [&](std::string_view of) {
    const std::string path = fmt::format("net/ipv4/conf/{}/{}", of, name);
    return std::pair(path, facts.node.sysctl(netns, path, time));
  };
  auto own = read(device);
  auto all = read("all");
  return all.second > own.second ? all : own;
}

Evidence sysctl_evidence(const std::string& path, std::optional<int64_t> value) {
  return {"sysctl",
          {{"name", sysctl_name(path)}, {"value", value ? Evidence::Value(*value) : Evidence::Value()}}};
}

std::string_view errno_name(int error) {
  const char* name = strerrorname_np(error);
  return name != nullptr ? name : "";
}

}  // namespace dnstrace
