// Chooses the namespaces that test queries are sent from.
#pragma once

#include "model/check.h"
#include "model/selection.h"
#include "model/settings.h"
#include "node/live_node.h"

namespace dnstrace {

struct Source {
  Check origin;  // only the fields that say where it is sent from
  ResolvConf resolver;
};

// Those that were named; else a sample of the node's pods; else the node itself.
Result<std::vector<Source>> choose_sources(const CheckSettings& settings, const Selection& selection,
                                           const ClusterDns& cluster, LiveNode& node,
                                           std::vector<std::string>& notes);

}  // namespace dnstrace
