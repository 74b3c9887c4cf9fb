#include "session/pod_filters.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "base/log.h"

namespace dnstrace {
namespace {

std::string suggest(const std::string& word, const std::vector<std::string>& choices) {
  if (choices.empty()) return "no pod was found on it at all";
  const std::vector<std::string> near = near_matches(word, choices);
  if (!near.empty()) return "did you mean " + join(near, ", ") + "?";
  constexpr size_t kMostListed = 5;
  const size_t listed = std::min(choices.size(), kMostListed);
  return "it has " + join({choices.begin(), choices.begin() + static_cast<ptrdiff_t>(listed)}, ", ") +
         (listed < choices.size() ? fmt::format(" and {} more", choices.size() - listed) : "");
}

}  // namespace

std::string with_namespace(const std::string& glob, const Selection& selection) {
  if (contains(glob, "/")) return glob;
  return (selection.pod_namespaces.size() == 1 ? selection.pod_namespaces[0] : "*") + "/" + glob;
}

Status resolve_pod_filters(Selection& selection, const std::vector<std::string>& pods, bool may_come_later) {
  std::vector<std::string> namespaces;
  for (const std::string& pod : pods) add_once(namespaces, std::string(namespace_of_pod(pod)));
  for (std::string& glob : selection.pod_globs) {
    const std::string given = glob;
    glob = with_namespace(glob, selection);
    if (any_of(pods, [&](const std::string& name) { return pod_matches(glob, name); })) continue;
    const std::string problem =
        fmt::format("--pod: this node has no pod '{}'; {}", given, suggest(given, pods));
    if (!may_come_later || given.find_first_of("*?[") == std::string::npos) return Error{problem};
    log::warn(problem);
  }
  for (const std::string& name : selection.pod_namespaces) {
    if (holds(namespaces, name)) continue;
    const std::string problem =
        fmt::format("-n: this node has no pod in namespace '{}'; {}", name, suggest(name, namespaces));
    if (!may_come_later) return Error{problem};
    log::warn(problem);
  }
  return {};
}

}  // namespace dnstrace
