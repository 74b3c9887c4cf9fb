#include "dataplane/data_plane.h"

#include <algorithm>

namespace dnstrace {

// The build writes it from the names of the files.
std::vector<std::unique_ptr<Plugin>> listed_plugins();

Plugins all_plugins() {
  static const std::vector<std::unique_ptr<Plugin>> kOwned = listed_plugins();
  static const std::vector<const Plugin*> kRanked = [] {
    std::vector<const Plugin*> ranked;
    ranked.reserve(kOwned.size());
    for (const auto& plugin : kOwned) ranked.push_back(plugin.get());
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](const Plugin* left, const Plugin* right) { return left->rank < right->rank; });
    return ranked;
  }();
  return kRanked;
}

std::vector<std::string> detect_data_path(NodeState& node, Time now) {
  const auto links = node.links(node.node_netns(), now);
  const auto name_of_first = [&](Plugin::Role role, const char* otherwise) -> std::string {
    for (const Plugin* plugin : all_plugins()) {
      std::string name = plugin->role == role ? plugin->recognise(node, items(links), now) : "";
      if (!name.empty()) return name;
    }
    return otherwise;
  };
  return {name_of_first(Plugin::Role::network, "network plugin unknown"),
          name_of_first(Plugin::Role::service_proxy, "no kube-proxy rules")};
}

RuleMeaning meaning_of(const RuleHit& hit) {
  if (hit.rule.matches_invalid && !hit.tracked) return {RuleMeaning::Purpose::invalid_packet};
  const bool checks_path = hit.rule.checks_reverse_path;
  for (const Plugin* plugin : all_plugins()) {
    std::optional<RuleMeaning> meaning = plugin->meaning_of(hit);
    if (meaning && (!checks_path || meaning->purpose == RuleMeaning::Purpose::reverse_path))
      return std::move(*meaning);
  }
  return {checks_path ? RuleMeaning::Purpose::reverse_path : RuleMeaning::Purpose::firewall};
}

std::vector<std::string> policies_behind(const RuleHit& hit, NodeState& node, Time since) {
  for (const Plugin* plugin : all_plugins()) {
    if (plugin->meaning_of(hit)) return plugin->policies_behind(hit, node, since);
  }
  return {};
}

std::optional<Advice> advise(const Trouble& trouble) {
  for (const Plugin* plugin : all_plugins()) {
    if (std::optional<Advice> advice = plugin->advise(trouble)) return advice;
  }
  return std::nullopt;
}

bool routes_pod_blocks(const std::vector<Link>& links, const std::vector<Route>& routes) {
  return any_of(all_plugins(),
                [&](const Plugin* plugin) { return plugin->routes_pod_blocks(links, routes); });
}

std::string notes_on(std::string_view cause) {
  std::string notes;
  for (const Plugin* plugin : all_plugins()) {
    if (const std::string_view note = plugin->note_on(cause); !note.empty()) notes.append(" ").append(note);
  }
  return notes;
}

ProxyTerms proxy_terms(NodeState& node, Time since) {
  // A node seldom changes its proxy, and every failure of an outage asks.
  const auto links = node.links(node.node_netns(), since - 30s);
  for (const Plugin* plugin : all_plugins()) {
    if (const std::optional<ProxyTerms> terms = plugin->proxy_terms(items(links))) return *terms;
  }
  return {};
}

bool holds_service_addresses(const Link& link) {
  return any_of(all_plugins(), [&](const Plugin* plugin) { return plugin->holds_service_addresses(link); });
}

void describe_service(const Table& table, const std::vector<std::string>& chains,
                      const std::vector<std::string>& comments, Service& service) {
  for (const Plugin* plugin : all_plugins()) {
    if (plugin->describe_service(table, chains, comments, service)) return;
  }
}

std::vector<PodAddress> other_pods(NodeState& node, NetnsId netns, Time since, Plugins plugins) {
  std::vector<PodAddress> pods;
  for (const Plugin* plugin : plugins) {
    for (const PodAddress& each : plugin->other_pods(node, netns, since)) pods.push_back(each);
  }
  return pods;
}

}  // namespace dnstrace
