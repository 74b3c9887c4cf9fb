#include "diagnose/untraced.h"

#include <fmt/core.h>

#include "base/text.h"
#include "diagnose/catalogue.h"
#include "diagnose/outcome.h"
#include "diagnose/prediction.h"

namespace dnstrace {
namespace {

constexpr std::string_view kNotTraced = "it was not traced";

void qualify(Finding& finding, const Prediction* prediction) {
  finding.confidence = Confidence::inferred;
  if (prediction == nullptr || contains(finding.explanation, kNotTraced)) return;
  finding.explanation = fmt::format("{}, but by the node's state {}", kNotTraced, finding.explanation);
  if (prediction->backends > 1)
    finding.explanation +=
        fmt::format("; that is one of {} backends, and which was chosen is not known", prediction->backends);
}

}  // namespace

Exchange diagnose_untraced(const Attempt& attempt, Knowledge& knowledge) {
  using enum Attempt::End;
  Journey journey = attempt.journey;
  NodeState& node = knowledge.node;
  Case facts{journey, {.traced = false}, knowledge, knowledge.settings, node};
  journey.garbled = attempt.end == garbled;
  const bool is_lost = attempt.end == refused || attempt.end == timed_out || attempt.end == closed;
  Prediction prediction;
  if (is_lost && journey.protocol == Protocol::tcp && !journey.connecting) {
    // The handshake shows that the path works, so only the server is left to blame.
    journey.request = Fate{Fate::End::left,
                           {{.time = journey.start, .netns = journey.client_netns, .tuple = journey.asked}}};
    journey.acknowledged = true;
    journey.server_closed = attempt.end != timed_out;
  } else if (is_lost) {
    prediction = predict_request(facts, attempt.error);
    facts.prediction = &prediction;
    journey.request = prediction.request;
    journey.reset = prediction.is_rejected;
    if (attempt.end == refused && prediction.request.end == Fate::End::left) journey.rejection.emplace();
  }
  facts.outcome = ending_of(facts).outcome;

  // The predicted hops are left out, since an exchange's hops are what was seen.
  Exchange exchange{
      .kind = journey.kind,
      .protocol = journey.protocol,
      .start = journey.start,
      .end = journey.end,
      .latency = facts.latency(),
      .outcome = facts.outcome,
      .finding = find_cause(facts),
      .client = {journey.asked.src, journey.client_netns, std::string(journey.process.name.view()), "",
                 node.pod_in(journey.client_netns, journey.start)},
      .target = {.endpoint = journey.asked.dst,
                 .service = facts.service().name,
                 .pod = node.pod_at(journey.asked.dst.address, journey.start)},
      .dns = journey.dns,
      .where = {.netns = journey.client_netns}};
  if (exchange.finding) qualify(*exchange.finding, facts.prediction);
  const std::vector<Endpoint>& backends = facts.service().backends;
  exchange.backend = backends.size() != 1 ? exchange.target
                                          : Party{.endpoint = backends[0],
                                                  .pod = node.pod_at(backends[0].address, journey.start)};
  name_the_places(node, exchange);
  return exchange;
}

}  // namespace dnstrace
