#include "analysis/selection.h"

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

}  // namespace

bool pod_matches(const std::string& glob, const std::string& pod) {
  return !pod.empty() && fnmatch(glob.c_str(), pod.c_str(), 0) == 0;
}

bool Selection::includes(const Exchange& exchange) const {
  return allows(pod_globs,
                [&](const std::string& glob) {
                  return pod_matches(glob, exchange.client.pod) || pod_matches(glob, exchange.backend.pod);
                }) &&
         allows(pod_namespaces, [&](const std::string& name) { return has_end_in(exchange, name); }) &&
         allows(kinds, [&](Kind kind) { return kind == exchange.kind; }) &&
         allows(namespaces,
                [&](NetnsId netns) {
                  return netns == exchange.client.netns || netns == exchange.backend.netns;
                }) &&
         allows(servers,
                [&](const Endpoint& server) {
                  return server.covers(exchange.target.endpoint) || server.covers(exchange.backend.endpoint);
                }) &&
         allows(name_globs, [&](const std::string& glob) {
           return exchange.dns.question && name_matches(glob, exchange.dns.question->name);
         });
}

bool Selection::includes(const Recovery& recovery) const {
  return includes(recovery.failure) && !ignores(recovery.failure);
}

bool Selection::ignores(const Exchange& exchange) const {
  return exchange.finding && any_of(ignored, [&](const Ignored& each) {
           return each.cause == exchange.finding->cause &&
                  (each.pod_namespace.empty() || has_end_in(exchange, each.pod_namespace));
         });
}

}  // namespace dnstrace
