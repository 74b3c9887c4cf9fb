#include "model/selection.h"

#include <fnmatch.h>

#include "base/lists.h"
#include "model/pod.h"

namespace dnstrace {
namespace {

template <typename Item, typename Test>
bool allows(const std::vector<Item>& alternatives, Test test) {
  return alternatives.empty() || any_of(alternatives, test);
}

bool name_matches(std::string glob, const std::string& name) {
  if (glob.size() > 1 && glob.back() == '.') glob.pop_back();
  return fnmatch(glob.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
}

bool has_end_in(const Exchange& exchange, const std::string& pod_namespace) {
  return namespace_of_pod(exchange.client.pod) == pod_namespace ||
         namespace_of_pod(exchange.backend.pod) == pod_namespace;
}

bool has_end_at(const Exchange& exchange, const std::string& netns) {
  return any_of(exchange.places, [&](const Place& place) {
    const bool is_end = place.netns == exchange.client.netns || place.netns == exchange.backend.netns;
    // /var/run is /run.
    return is_end && (netns == std::to_string(place.netns) || place.path.ends_with("/netns/" + netns) ||
                      (!place.path.empty() && (netns == place.path || netns == "/var" + place.path)));
  });
}

}  // namespace

bool pod_matches(const std::string& glob, const std::string& pod) {
  return !pod.empty() && fnmatch(glob.c_str(), pod.c_str(), 0) == 0;
}

bool Selection::has_filters() const {
  return !pod_globs.empty() || !pod_namespaces.empty() || !kinds.empty() || !namespaces.empty() ||
         !excluded_namespaces.empty() || !namespace_names.empty() || !servers.empty() ||
         !name_globs.empty() || !causes.empty();
}

bool Selection::includes(const Exchange& exchange) const {
  return allows(causes, [&](const IgnoredCause& cause) { return has_cause(exchange, cause); }) &&
         includes_any_cause(exchange);
}

bool Selection::includes_any_cause(const Exchange& exchange) const {
  const auto is_end = [&](NetnsId netns) {
    return netns == exchange.client.netns || netns == exchange.backend.netns;
  };
  return !any_of(excluded_namespaces, is_end) &&
         allows(namespace_names, [&](const std::string& name) { return has_end_at(exchange, name); }) &&
         allows(pod_globs,
                [&](const std::string& glob) {
                  return pod_matches(glob, exchange.client.pod) || pod_matches(glob, exchange.backend.pod);
                }) &&
         allows(pod_namespaces, [&](const std::string& name) { return has_end_in(exchange, name); }) &&
         allows(kinds, [&](Kind kind) { return kind == exchange.kind; }) && allows(namespaces, is_end) &&
         allows(servers,
                [&](const Endpoint& server) {
                  return server.covers(exchange.target.endpoint) || server.covers(exchange.backend.endpoint);
                }) &&
         allows(name_globs, [&](const std::string& glob) {
           return exchange.dns.question && name_matches(glob, exchange.dns.question->name);
         });
}

bool Selection::includes(const Recovery& recovery) const {
  return includes(recovery.failure) && !is_ignored(recovery.failure, ignored);
}

bool has_cause(const Exchange& exchange, const IgnoredCause& wanted) {
  return exchange.finding &&
         (wanted.cause == exchange.finding->cause || wanted.cause == exchange.finding->symptom) &&
         (wanted.pod_namespace.empty() || has_end_in(exchange, wanted.pod_namespace));
}

bool is_ignored(const Exchange& exchange, const std::vector<IgnoredCause>& ignored) {
  return any_of(ignored, [&](const IgnoredCause& each) { return has_cause(exchange, each); });
}

}  // namespace dnstrace
