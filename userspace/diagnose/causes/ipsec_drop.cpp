#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/encryption.h"

namespace dnstrace::causes {
namespace {

struct Refusal {
  std::optional<IpsecPolicy> policy;
  std::string counter;
  std::string words;
};

// Those that the policies allow for, in the order in which the kernel checks.
std::vector<Refusal> possible_refusals(const Case& facts, const Hop& drop) {
  using enum IpsecPolicy::Direction;
  const Fate* fate = facts.dropped();
  const bool came_in = fate != nullptr && passages_of(*fate).back().entrance() != nullptr;
  const bool forwarded = came_in && passages_of(*fate).back().has(Step::forward);
  std::vector<Refusal> refusals;
  if (const auto policy = came_in ? policy_for(facts, drop, forwarded ? forward : in) : std::nullopt) {
    if (policy->blocks) refusals.push_back({policy, "XfrmInPolBlock", "blocks it"});
    if (policy->demands)
      refusals.push_back({policy, "XfrmInTmplMismatch", "demands an encryption that it did not come with"});
  } else if (came_in && drop.has_reason &&
             !facts.node.find_pod(drop.netns, drop.tuple.src.address, drop.time)) {
    refusals.push_back({std::nullopt, "XfrmInNoPols", "it came encrypted, and no policy expects that"});
  }
  const auto policy = forwarded || !came_in ? policy_for(facts, drop, out) : std::nullopt;
  if (policy && policy->blocks) refusals.insert(refusals.begin(), {policy, "XfrmOutPolBlock", "blocks it"});
  // The keys may have come since, as they do when the first packet sets off their exchange.
  if (policy && policy->demands && drop.has_reason)
    refusals.push_back({policy, "XfrmOutNoStates", "may have had no state at that moment"});
  return refusals;
}

std::optional<Finding> blame_decryption(const Case& facts) {
  struct Reason {
    const char* counter;
    std::string_view words;
  };
  constexpr auto kReasons = std::to_array<Reason>({
      {"XfrmInNoStates", "there is no state for its SPI"},
      {"XfrmInStateProtoError", "it fails authentication, so the nodes' keys differ"},
      {"XfrmInStateSeqError", "its sequence number is outside the replay window"},
      {"XfrmInStateExpired", "its state has expired"},
      {"XfrmInStateMismatch", "its state expects another encapsulation"},
  });
  const auto incoming = incoming_encrypted_drop(facts);
  if (!incoming || incoming->hop.tunnel != Tunnel::ipsec ||
      !holds(std::array{DropKind::ipsec_input, DropKind::no_socket}, incoming->hop.drop_kind))
    return std::nullopt;
  const Hop& drop = incoming->hop;
  const bool is_own = incoming->context.empty();
  Finding finding{
      .confidence = is_own ? Confidence::observed : Confidence::inferred,
      .confirm = facts.command_in(drop.netns, "ip -s xfrm state list nokeys dst " + drop.via.to_string()),
      .fix = "the two nodes' IPsec states disagree: have the IKE daemon or network plugin agree on new keys"};
  // The counters run from the namespace's start, so they only say which reasons there have been.
  std::vector<std::string> reasons;
  const bool lacks_socket = drop.drop_kind == DropKind::no_socket;
  for (const Reason& reason : kReasons) {
    const auto count = lacks_socket ? 0 : facts.node.counter(drop.netns, reason.counter, drop.time);
    if (count.value_or(0) == 0) continue;
    reasons.push_back(fmt::format("{} ({})", reason.words, reason.counter));
    finding.evidence.push_back(policy_evidence(std::nullopt, reason.counter, count));
  }
  if (reasons.empty()) finding.evidence.push_back(policy_evidence(std::nullopt, "", std::nullopt));
  if (lacks_socket) {
    reasons = {"it came in UDP, and nothing listens on that port"};
    finding.confirm = facts.command_in(drop.netns, "ss -ulpn");
    finding.fix = "start the IKE daemon, whose socket takes ESP in UDP";
  }
  finding.explanation = fmt::format(
      "{}IPsec could not decrypt {} {}{}{}", is_own ? "" : incoming->context + ", and ", incoming->packet,
      facts.place(drop.netns), reasons.empty() ? "" : ": ", join(reasons, ", or "));
  return finding;
}

std::optional<Finding> find_ipsec_drop(const Case& facts) {
  if (auto finding = blame_decryption(facts)) return finding;
  const auto drop = possible_ipsec_drop(facts);
  if (!drop || (drop->tunnel != Tunnel::none && !drop->has_reason)) return std::nullopt;
  const auto count_of = [&](const std::string& counter) {
    return facts.node.counter(drop->netns, counter, drop->time);
  };
  const auto has_counted = [&](const std::string& counter) { return count_of(counter) > 0; };
  if (!drop->has_reason &&
      !any_of(std::array{"XfrmInPolBlock", "XfrmInTmplMismatch", "XfrmOutPolBlock"}, has_counted))
    return std::nullopt;
  const std::vector<Refusal> refusals = possible_refusals(facts, *drop);
  // Without the kernel's reason, most drops of traffic that a policy covers have nothing to do with it.
  const Refusal* refusal = first_of(refusals, [&](const Refusal& each) {
    return has_counted(each.counter) &&
           (drop->has_reason || (each.policy && each.policy->blocks) || drop->drop_kind == DropKind::other);
  });
  if (refusal == nullptr && !drop->has_reason) return std::nullopt;
  Finding finding{
      .confidence = confidence_in(*drop),
      .explanation = fmt::format("IPsec refused {} {}", facts.packet_name(), facts.place(drop->netns)),
      .confirm = facts.command_in(drop->netns, "ip xfrm policy"),
      .fix =
          "make the policies of both nodes agree on this traffic, in the IKE daemon or network plugin that "
          "writes them",
      .evidence = {policy_evidence(std::nullopt, "", std::nullopt)}};
  if (refusal == nullptr) return finding;
  if (refusal->counter == "XfrmOutNoStates") {
    finding.confidence = Confidence::inferred;
    finding.fix =
        "if it goes on, read the IKE daemon's log; have it agree on keys when it starts, and not on the "
        "first packet";
  }
  finding.explanation += fmt::format(
      ": {}{} ({})", refusal->policy ? fmt::format("policy \"{}\" ", describe(*refusal->policy)) : "",
      refusal->words, refusal->counter);
  finding.evidence = {policy_evidence(refusal->policy, refusal->counter, count_of(refusal->counter))};
  return finding;
}

}  // namespace

Cause ipsec_drop() {
  return {.id = "ipsec-drop",
          .rank = 2170,
          .meaning =
              "IPsec refused the packet: a policy blocks such traffic, the packet was not encrypted as a "
              "policy demands, or no state could decrypt it.",
          .names = "the policy, and the kernel's error counter",
          .usual_fix =
              "Make the policies and states of both nodes agree, in the IKE daemon or network plugin that "
              "writes them.",
          .test = find_ipsec_drop,
          .follows_restarts = true,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
