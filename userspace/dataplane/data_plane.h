// Puts a question to each plugin in turn, so that no other code has to know which ones there are.
#pragma once

#include "dataplane/plugin.h"

namespace dnstrace {

// The network plugin and the Service proxy, as far as the node shows them: {"Calico VXLAN", "kube-proxy
// iptables"}.
std::vector<std::string> detect_data_path(NodeState& node, Time now);

// A rule that no plugin knows is a firewall's.
RuleMeaning meaning_of(const RuleHit& hit);
std::vector<std::string> policies_behind(const RuleHit& hit, NodeState& node, Time since);

std::optional<Advice> advise(const Trouble& trouble);
bool routes_pod_blocks(const std::vector<Link>& links, const std::vector<Route>& routes);
// Each sentence follows a space.
std::string notes_on(std::string_view cause);

ProxyTerms proxy_terms(NodeState& node, Time since);
bool holds_service_addresses(const Link& link);
void describe_service(const Table& table, const std::vector<std::string>& chains,
                      const std::vector<std::string>& comments, Service& service);
std::vector<PodAddress> other_pods(NodeState& node, NetnsId netns, Time since,
                                   Plugins plugins = all_plugins());

}  // namespace dnstrace
