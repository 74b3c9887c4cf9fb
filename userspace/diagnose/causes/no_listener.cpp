#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"
#include "diagnose/evidence/sockets.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

constexpr size_t kMostListenersNamed = 5;

std::optional<Finding> find_no_listener(const Case& facts) {
  const Fate* fate = facts.dropped();
  if (fate == nullptr || facts.journey.reply || !facts.found_no_socket(*fate)) return std::nullopt;
  const Hop& drop = fate->last();
  Finding finding{.confirm = list_sockets(facts, drop.netns)};
  if (facts.visibility.on_standby) finding.confidence = confidence_in(drop);

  const auto known = facts.node.listeners(drop.netns, facts.journey.protocol, drop.time);
  std::vector<Listener> listeners = items(known);
  std::string others;
  bool same_port = false;
  if (known) {
    std::stable_partition(listeners.begin(), listeners.end(), [&](const Listener& listener) {
      return listener.endpoint.port == drop.tuple.dst.port;
    });
    listeners.resize(std::min(listeners.size(), kMostListenersNamed));
    std::vector<std::string> names;
    for (const Listener& listener : listeners) {
      // A forwarder that bound its upstream's address would be in a loop.
      same_port |= listener.endpoint.port == drop.tuple.dst.port &&
                   !listener.endpoint.address.is_unspecified() &&
                   !listener.is_owned_by(facts.journey.process);
      names.push_back(listener.endpoint.to_string() +
                      (listener.process.empty() ? "" : " (" + listener.process + ")"));
      finding.evidence.push_back(socket_evidence(facts, listener.endpoint, listener.process));
    }
    // It has started since.
    same_port &= !any_of(listeners, [&](const Listener& each) { return each.endpoint == drop.tuple.dst; });
    others =
        names.empty() ? "; nothing else listens there either" : "; listening there now: " + join(names, ", ");
  }
  finding.explanation = fmt::format("{} was refused: nothing listens on {} {} {}{}", facts.packet_name(),
                                    name_of(facts.journey.protocol), drop.tuple.dst.to_string(),
                                    facts.place(drop.netns), others);
  finding.fix =
      same_port ? fmt::format("make the server bind {} or every address", drop.tuple.dst.address.to_string())
                : "start the server, or correct the port; if it is restarting, its log says why";
  if (const auto redirect = redirecting_rule(facts)) {
    finding.explanation += fmt::format("; it was redirected to that port by {}", redirect->describe());
    finding.fix = "start the proxy that the rule is for, or remove the rule if the proxy is gone";
    finding.evidence.push_back(redirect->evidence());
  }
  return finding;
}

}  // namespace

Cause no_listener() {
  return {.id = "no-listener",
          .rank = 3000,
          .meaning = "Nothing listens on that address and port.",
          .names = "the namespace, and what does listen there",
          .usual_fix = "Start the server, or make it bind the pod's address.",
          .test = find_no_listener,
          .judges_untraced = true,
          .judges_standby = true,
          .follows_restarts = true,
          .culprit = Culprit::server};
}

}  // namespace dnstrace::causes
