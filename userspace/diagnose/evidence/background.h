// Evidence that goes with any cause: the Service, the translation and the route.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

std::vector<std::string> names_of(const std::vector<Endpoint>& endpoints);
Evidence service_evidence(const Endpoint& address, const Service& service);
Evidence conntrack_evidence(const Case& facts, std::optional<bool> old_entry);
std::string name_service(const Service& service, const Endpoint& address);
// IPVS discards a packet from inside a netfilter hook, with no rule involved.
bool dropped_by_ipvs(const Case& facts);

// Adds the kinds that are not there yet.
void add_background(const Case& facts, std::vector<Evidence>& evidence);

}  // namespace dnstrace
