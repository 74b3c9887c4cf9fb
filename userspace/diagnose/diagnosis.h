// Concludes an outcome and a cause from what was seen.
#pragma once

#include "correlate/encrypted_drops.h"
#include "correlate/history.h"
#include "correlate/visibility.h"
#include "dataplane/services.h"
#include "diagnose/recent_verdicts.h"
#include "model/settings.h"

namespace dnstrace {

// What is known beyond the exchange itself.
struct Knowledge {
  const VerdictSettings& settings;
  NodeState& node;
  Services services{node};
  History history;
  EncryptedDropLog encrypted_drops;
  RecentVerdicts recent_verdicts;

  // The namespaces that have a Service of that name, by the node's rules and the cluster file.
  std::vector<std::string> namespaces_with_service(std::string_view name, Time since);
};

// Takes the journey's question, and its paths if they are to be shown.
Exchange diagnose(Journey& journey, Visibility visibility, Knowledge& knowledge);
// The Service that the request was for, in the rules of the first node on its way. Never null.
std::shared_ptr<const Service> service_for(const Journey& journey, const Fate* request, Knowledge& knowledge,
                                           Time since);
// Looks up the Service of a query that is overdue, before its backends can change.
void remember_service(Journey& journey, const Fate& so_far, Knowledge& knowledge);

// The request's passage through the first node on its way, if it got that far.
std::optional<Passage> first_node_passage(const Fate& request, NodeState& node);

// An exchange whose end is not known yet, or a handshake that has its reply.
Exchange sketch(Journey journey, NodeState& node);
void name_the_places(NodeState& node, Exchange& exchange);

}  // namespace dnstrace
