#include "analysis/selection.h"

#include <fnmatch.h>

#include <algorithm>

namespace dnstrace {
namespace {

template <typename Item, typename Test>
bool allows(const std::vector<Item>& alternatives, Test test) {
  return alternatives.empty() || std::any_of(alternatives.begin(), alternatives.end(), test);
}

bool name_matches(std::string glob, const std::string& name) {
  if (glob.size() > 1 && glob.back() == '.') glob.pop_back();
  return fnmatch(glob.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
}

}  // namespace

bool Selection::includes(const Exchange& exchange) const {
  return allows(kinds, [&](Kind kind) { return kind == exchange.kind; }) &&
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
  return exchange.finding && std::find(ignored_causes.begin(), ignored_causes.end(),
                                       exchange.finding->cause) != ignored_causes.end();
}

}  // namespace dnstrace
