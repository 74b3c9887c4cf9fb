#include "model/names.h"

#include <fmt/core.h>

namespace dnstrace {
namespace {

template <typename Enum>
std::string_view pick(Enum value, std::initializer_list<std::string_view> names) {
  const auto index = static_cast<size_t>(value);
  return index < names.size() ? names.begin()[index] : std::string_view();
}

}  // namespace

std::string_view name_of(Kind kind) {
  return pick(kind, {"dns", "probe", "connection"});
}

std::string_view name_of(Leg leg) {
  return pick(leg, {"request", "reply"});
}

std::string_view name_of(Step step) {
  switch (step) {
    case Step::send:
      return "send";
    case Step::receive:
      return "receive";
    case Step::tc_ingress:
      return "tc-ingress";
    case Step::forward:
      return "forward";
    case Step::neighbour:
      return "neighbour";
    case Step::tc_egress:
      return "tc-egress";
    case Step::transmit:
      return "transmit";
    case Step::deliver:
      return "deliver";
    case Step::reject:
      return "reject";
    case Step::drop:
      return "drop";
    case Step::hook:
      return "hook";
  }
  return {};
}

std::string_view name_of(Outcome outcome) {
  return pick(outcome,
              {"answered", "dropped", "left-node", "unanswered", "not-sent", "abandoned", "unknown", "lost"});
}

std::string_view name_of(Confidence confidence) {
  return pick(confidence, {"observed", "inferred"});
}

std::string_view name_of(Check::Role role) {
  return pick(role, {"server", "backend", "probe", "dependency"});
}

std::string_view name_of(CheckResult::Status status) {
  return pick(status, {"passed", "warning", "failed"});
}

std::string_view name_of(Engine engine) {
  return pick(engine, {"nft", "legacy"});
}

std::string_view name_of(NetfilterHook hook) {
  return pick(hook, {"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"});
}

std::string_view family_name(uint8_t family) {
  return pick(family, {"", "inet", "ip", "arp", "", "netdev", "", "bridge", "", "", "ip6"});
}

std::string name_of(const Mac& mac) {
  return fmt::format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", mac[0], mac[1], mac[2], mac[3], mac[4],
                     mac[5]);
}

std::string_view name_of(Conntrack state) {
  return pick(state, {"", "established", "related", "new", "established-reply", "related-reply"});
}

std::string_view name_of(Tunnel tunnel) {
  return type_of(tunnel).name;
}

std::string_view name_of(Doubt doubt) {
  return pick(doubt, {"", "trace-ended", "lost-events", "hook-missing", "hook-skipped", "unreadable",
                      "too-many-open", "out-of-sight"});
}

std::string name_of(Icmp icmp) {
  std::string_view name;
  if (icmp.is_too_big()) {
    name = "packet too big";
  } else if (icmp.type == (icmp.ipv6 ? 3 : 11)) {
    name = "time exceeded";
  } else if (icmp.ipv6 && icmp.type == 1) {
    name = pick(icmp.code, {"no route", "administratively prohibited", "beyond scope", "address unreachable",
                            "port unreachable", "source address refused by policy", "reject route"});
  } else if (!icmp.ipv6 && icmp.type == 3) {
    name = pick(icmp.code, {"network unreachable", "host unreachable", "protocol unreachable",
                            "port unreachable", "", "", "", "", "", "network prohibited", "host prohibited",
                            "", "", "administratively prohibited"});
  }
  return name.empty() ? fmt::format("type {} code {}", icmp.type, icmp.code) : std::string(name);
}

}  // namespace dnstrace
