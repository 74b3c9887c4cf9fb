// Another program's XDP or tc code dropped the packet.
#include <fmt/core.h>

#include "analysis/causes/catalogue.h"
#include "base/lists.h"

namespace dnstrace::causes {
namespace {

Evidence program_evidence(const Program& program, std::string_view hook, const Hop& drop,
                          std::string_view verdict) {
  return {"program",
          {{"hook", std::string(hook)},
           {"device", std::string(drop.device.view())},
           {"program", text_or_null(program.name)},
           {"id", program.id != 0 ? Evidence::Value(program.id) : Evidence::Value()},
           {"verdict", std::string(verdict)}}};
}

std::string name_program(const Program& program) {
  return program.id != 0 ? fmt::format("{} (id {})", program.name, program.id) : program.name;
}

// The verdict carries no reason, but each of Mizar's programs has few. Gives a meaning and a fix.
std::optional<std::pair<std::string_view, std::string_view>> mizar_meaning(const Case& facts,
                                                                           const std::string& program,
                                                                           const Hop& drop) {
  const bool aborted = drop.has(Note::xdp_aborted);
  if (program.starts_with("_agent")) {
    if (aborted)
      return {{"a NetworkPolicy's denial of the sender's egress, or of a local receiver's ingress",
               "allow this traffic in the pod's NetworkPolicy"}};
    return {{drop.tuple.dst.address.is_ipv6() ? "IPv6, which it does not carry"
                                              : "that the pod has no bouncer, or that a bouncer on this node "
                                                "has no backend for the destination",
             "check the subnet's bouncers and the destination's endpoint in Mizar's operator"}};
  }
  if (!program.starts_with("_transit")) return std::nullopt;
  if (aborted)
    return {{"a NetworkPolicy's denial of the receiver's ingress",
             "allow this traffic in the receiving pod's NetworkPolicy"}};
  if (drop.tunnel == Tunnel::none)
    return {{"plain UDP for an address other than the node's own",
             "send it through the overlay, or to the node's own address"}};
  if (facts.journey.kind == Kind::dns && !facts.translated() && drop.leg == Leg::request) {
    return {{"that this bouncer has no backend for the Service, or does not know the destination",
             "find out why none of the Service's pods is Ready, and check its endpoint in Mizar's operator"}};
  }
  return {{"that this bouncer does not know the destination's endpoint or node",
           "check the destination's endpoint in Mizar's operator"}};
}

std::optional<Finding> xdp_drop(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const auto link = facts.link_at(*drop);
  const bool in_xdp_code =
      drop->reason == "XDP" || contains(drop->function, "xdp") || drop->has(Note::xdp_aborted);
  // The driver's XDP code may be inlined into its poll function.
  if (!in_xdp_code && !(drop->function == "veth_poll" && link && link->xdp)) return std::nullopt;
  const Program program = link ? link->xdp.value_or(Program()) : Program();
  const std::string_view verdict = drop->has(Note::xdp_aborted) ? "XDP_ABORTED" : "XDP_DROP";
  Finding finding{
      .explanation = fmt::format(
          "{} for {} was dropped {} by {}, with {}", facts.packet_name(), drop->tuple.dst.to_string(),
          facts.place(*drop),
          program.id != 0 ? fmt::format("XDP program {} or one that it calls", name_program(program))
                          : "an XDP program",
          verdict),
      .confirm = facts.command_in(drop->netns, "ip link show dev " + shell_quote(drop->device.view())),
      .fix = "ask the owner of that program why it drops this traffic",
      .evidence = {program_evidence(program, link && link->xdp_is_generic ? "xdp-generic" : "xdp-native",
                                    *drop, verdict)}};
  if (const auto mizar = mizar_meaning(facts, program.name, *drop)) {
    finding.explanation += fmt::format("; in Mizar that usually means {}", mizar->first);
    finding.fix = mizar->second;
  }
  return finding;
}

std::optional<Finding> tc_drop(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const bool named = drop->reason.starts_with("TC_");
  const bool receiving =
      drop->function.starts_with("__netif_receive_skb") || drop->function == "sch_handle_ingress";
  const bool sending = drop->function == "__dev_queue_xmit" || drop->function == "sch_handle_egress";
  if (!named && !(lacks_reason(*drop) && (receiving || sending))) return std::nullopt;
  const bool ingress = drop->reason == "TC_INGRESS" || (drop->reason != "TC_EGRESS" && receiving);
  const auto found = facts.node.tc_programs(drop->netns, drop->ifindex, ingress, drop->time);
  const std::vector<Program>& programs = items(found);
  if (!named && programs.empty()) return std::nullopt;

  const std::string side = ingress ? "ingress" : "egress";
  Finding finding{.confidence = named ? Confidence::observed : Confidence::inferred,
                  .fix =
                      "ask the owner of that program why it drops this traffic; for Cilium, run 'cilium-dbg "
                      "monitor --type drop'"};
  std::vector<std::string> names;
  for (const Program& program : programs) {
    names.push_back(name_program(program));
    finding.evidence.push_back(program_evidence(program, "tc-" + side, *drop, "drop"));
  }
  if (programs.empty()) finding.evidence.push_back(program_evidence({}, "tc-" + side, *drop, "drop"));
  finding.explanation = fmt::format("{} was dropped in tc {} {} by {}{}", facts.packet_name(), side,
                                    facts.place(*drop), names.size() > 1 ? "one of " : "",
                                    names.empty() ? "a program that is gone" : list_briefly(names));
  const std::string device = shell_quote(drop->device.view());
  const bool all_bpf = !any_of(programs, [](const Program& program) { return program.id == 0; });
  finding.confirm =
      facts.command_in(drop->netns, all_bpf ? "bpftool net show dev " + device
                                            : fmt::format("tc -s filter show dev {} {}", device, side));
  return finding;
}

}  // namespace

const CauseRule kXdpDrop{"xdp-drop",
                         "An XDP program dropped or aborted the packet. In Mizar, XDP_ABORTED usually means "
                         "a NetworkPolicy, and XDP_DROP on a bouncer a Service without backends.",
                         "the device, the program and its verdict",
                         "Ask the program's owner. For Mizar, check the policy or the endpoint.", xdp_drop};

const CauseRule kTcDrop{"tc-drop", "A tc program or action dropped the packet.",
                        "the device, the direction and the program",
                        "Ask the program's owner. Cilium's and Calico's own tools give the reason.", tc_drop};

}  // namespace dnstrace::causes
