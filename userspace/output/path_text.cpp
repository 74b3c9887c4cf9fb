#include "output/path_text.h"

#include <fmt/core.h>

#include "model/names.h"
#include "output/words.h"

namespace dnstrace {
namespace {

std::string describe_drop(const Hop& hop) {
  std::string words = "dropped";
  if (!hop.function.empty()) words += fmt::format(" in {}", hop.function);
  if (!hop.reason.empty()) words += fmt::format(" ({})", hop.reason);
  return words;
}

std::string describe_step(const Hop& hop) {
  const std::string_view device = hop.device.view();
  const bool tunnelled = hop.tunnel != Tunnel::none;
  switch (hop.step) {
    case Step::send:
      if (hop.route_error != 0) return fmt::format("{}() failed with {}", hop.function, hop.reason);
      if (tunnelled) return fmt::format("wrapped in {} for {}", name_of(hop.tunnel), hop.via.to_string());
      return hop.leg == Leg::request ? "sent" : "reply sent";
    case Step::receive:
      return fmt::format("in on {}{}", device,
                         tunnelled ? fmt::format(", inside {}", name_of(hop.tunnel)) : "");
    case Step::forward:
      return fmt::format("routed to {}{}", device,
                         tunnelled || hop.via.is_unspecified() ? "" : " via " + hop.via.to_string());
    case Step::neighbour:
      return fmt::format("waiting for {} to answer {} on {}", hop.via.to_string(),
                         hop.via.is_ipv6() ? "neighbour discovery" : "ARP", device);
    case Step::tc_ingress:
    case Step::tc_egress:
      return fmt::format("passed {} of {}", hop.step == Step::tc_ingress ? "tc ingress" : "tc egress",
                         device);
    case Step::transmit:
      if (hop.function == "xfrm_output") return "handed to IPsec";
      if (is_encrypted(hop.tunnel)) return fmt::format("out on {}, inside {}", device, name_of(hop.tunnel));
      if (hop.function != "generic_xdp_tx") return fmt::format("out on {}", device);
      return fmt::format(
          "sent by XDP out on {}{}", device,
          tunnelled ? fmt::format(", inside {} to {}", name_of(hop.tunnel), hop.via.to_string()) : "");
    case Step::deliver:
      if (hop.function == "packet_rcv") return "taken by a network stack in user space";
      return hop.leg == Leg::request ? "reached the server's socket" : "reached the client's socket";
    case Step::reject:
      return fmt::format("refused with ICMP {}", name_of(hop.rejection));
    case Step::hook:
      return fmt::format("passed {} (--hook){}{}", hop.function, device.empty() ? "" : " on ", device);
    case Step::drop:
      break;
  }
  return describe_drop(hop);
}

std::string describe_hook(const Hop& hop) {
  std::string words =
      fmt::format("{:<7} {:<20} {:<15} {} > {} mark {:#x}", name_of(hop.leg), hop.function, hop.device.view(),
                  hop.tuple.src.to_string(), hop.tuple.dst.to_string(), hop.mark);
  if (hop.conntrack != Conntrack::none) words += fmt::format(" ct {}", name_of(hop.conntrack));
  if (hop.tunnel != Tunnel::none) words += fmt::format(" in {}", name_of(hop.tunnel));
  if (!hop.via.is_unspecified()) words += " via " + hop.via.to_string();
  if (!hop.reason.empty()) words += fmt::format(" {}", hop.reason);
  if (hop.step == Step::hook) words += " (--hook)";
  return words;
}

// No hook sits in NAT: it shows as a tuple that differs from the one before.
std::vector<std::string> describe_nat(const Hop& before, const Hop& hop, std::string_view chain) {
  std::vector<std::string> lines;
  if (before.leg != hop.leg) return lines;
  const bool is_request = hop.leg == Leg::request;
  std::vector<std::string> remarks;
  if (is_request && !chain.empty()) remarks.emplace_back(chain);
  // Without a rule to show for it, "new" may also be an old entry that has had no reply.
  if (hop.conntrack == Conntrack::fresh && (!chain.empty() || hop.has(Note::new_entry)))
    remarks.emplace_back("new conntrack entry");
  if (hop.conntrack == Conntrack::established) remarks.emplace_back("existing conntrack entry");
  const std::string entry = remarks.empty() ? "" : " (" + join(remarks, ", ") + ")";
  if (before.tuple.dst != hop.tuple.dst) {
    lines.push_back(fmt::format("{} {}{}", is_request ? "DNAT to" : "SNAT undone, now to",
                                hop.tuple.dst.to_string(), entry));
  }
  if (before.tuple.src != hop.tuple.src) {
    lines.push_back(
        fmt::format("{} {}", is_request ? "SNAT to" : "DNAT undone, now from", hop.tuple.src.to_string()));
  }
  return lines;
}

std::string end_in_brief(const Exchange& exchange) {
  if (exchange.outcome == Outcome::answered)
    return exchange.dns.rcode ? "answered " + dns_rcode_name(*exchange.dns.rcode) : "answered";
  if (exchange.outcome == Outcome::unanswered || exchange.outcome == Outcome::lost) return "x no answer";
  if (exchange.outcome == Outcome::left_node) return "x out of sight";
  const Evidence* rule = exchange.evidence("rule");
  if (rule != nullptr && rule->text("verdict") != "dnat")
    return fmt::format("x {}/{}", rule->text("table"), rule->text("chain"));
  return "x " + describe_step(exchange.where);
}

}  // namespace

std::string path_in_brief(const Exchange& exchange) {
  if (exchange.hops.empty()) return {};
  std::vector<std::string> stages{short_name(exchange.client)};
  const auto add = [&](std::string_view stage) {
    if (!stage.empty() && stage != stages.back()) stages.emplace_back(stage);
  };
  const Hop* before = &exchange.hops.front();
  for (const Hop& hop : exchange.hops) {
    if (hop.step == Step::hook) continue;
    if (hop.leg == Leg::reply && before->leg == Leg::request) {
      if (exchange.outcome == Outcome::answered) break;
      add("reply");
    }
    if (hop.node != before->node) add(exchange.node_of(hop));
    if (hop.leg == Leg::request && hop.tuple.dst != before->tuple.dst)
      add("DNAT to " + hop.tuple.dst.to_string());
    // A pod's own device is always eth0.
    const Place* place = exchange.place_of(hop);
    const bool is_in_pod = place != nullptr && !place->pod.empty();
    if ((hop.step == Step::receive || hop.step == Step::transmit) && !is_in_pod) add(hop.device.view());
    if (hop.step == Step::receive && is_in_pod) add(place->pod);
    before = &hop;
  }
  add(end_in_brief(exchange));
  return printable(join(stages, " -> "));
}

std::vector<PathLine> describe_path(const Exchange& exchange, bool every_hook) {
  const bool lost = exchange.outcome == Outcome::dropped || exchange.outcome == Outcome::not_sent;
  std::vector<PathLine> lines;
  const Hop* before = nullptr;
  const Hop* last = nullptr;
  for (const Hop& hop : exchange.hops) last = hop.step == Step::hook ? last : &hop;
  for (const Hop& hop : exchange.hops) {
    const bool is_last = &hop == last;
    const Place* own = exchange.place_of(hop);
    const std::string place = own != nullptr ? printable(own->label) : "";
    const Duration offset = hop.time - exchange.start;
    if (!every_hook && before != nullptr && hop.step != Step::hook) {
      const bool is_way_unseen = exchange.on_standby && before->netns != hop.netns;
      for (std::string& words : describe_nat(
               *before, hop,
               hop.node == 0 && before->tuple.dst == exchange.target.endpoint ? exchange.nat_chain : ""))
        lines.push_back({offset, is_way_unseen ? "on the way" : place, false, std::move(words)});
    }
    if (hop.step != Step::hook) before = &hop;
    if (!every_hook && !is_last && (hop.step == Step::tc_ingress || hop.step == Step::tc_egress)) continue;
    lines.push_back({offset, place, is_last && lost, every_hook ? describe_hook(hop) : describe_step(hop)});
  }
  return lines;
}

}  // namespace dnstrace
