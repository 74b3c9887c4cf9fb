// Every cause that dnstrace can name, and the search for the one that fits.
#pragma once

#include "base/result.h"
#include "diagnose/cause.h"

namespace dnstrace {

// One for each file in diagnose/causes, by rank.
const std::vector<Cause>& cause_catalogue();

// For an id that a person typed. The error suggests near ones.
Result<const Cause*> cause_named(const std::string& id);
// For an id that a finding holds.
const Cause& cause_with_id(std::string_view id);

// With what is known of the Service, the translation and the route added to the cause's own evidence.
std::optional<Finding> find_cause(const Case& facts);

}  // namespace dnstrace
