// Evidence that goes with any cause: the Service, the translation and the route.
#pragma once

#include "analysis/causes/case.h"

namespace dnstrace {

std::vector<std::string> names_of(const std::vector<Endpoint>& endpoints);
Evidence service_evidence(const Endpoint& address, const Service& service);
Evidence conntrack_evidence(const Case& facts, std::optional<bool> old_entry);
// Adds the kinds that are not there yet.
void add_background(const Case& facts, std::vector<Evidence>& evidence);

}  // namespace dnstrace
