// Concludes an outcome and a cause from what was seen.
#pragma once

#include "analysis/journey.h"
#include "analysis/settings.h"

namespace dnstrace {

// How well the tracer could see while an exchange ran, and what it saw of others.
struct Visibility {
  bool lost_events = false;
  bool whole_path = true;
  bool nft_rules = true;
  std::optional<Time> backend_last_answered;
};

Exchange diagnose(Journey&& journey, Visibility visibility, const AnalysisSettings& settings,
                  NodeState& node);

}  // namespace dnstrace
