#include "app/pod_filters.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "base/log.h"

namespace dnstrace {
namespace {

std::string suggest(const std::string& word, const std::vector<std::string>& choices) {
  if (choices.empty()) return "no pod was found on it at all";
  const std::vector<std::string> near = near_matches(word, choices);
  return near.empty() ? "'dnstrace pods' lists those that it has" : "did you mean " + join(near, ", ") + "?";
}

}  // namespace

Status resolve_pod_filters(Selection& selection, const std::vector<LocalPod>& pods, bool may_come_later) {
  std::vector<std::string> names;
  std::vector<std::string> namespaces;
  for (const LocalPod& pod : pods) {
    names.push_back(pod.name);
    add_once(namespaces, std::string(namespace_of_pod(pod.name)));
  }
  for (std::string& glob : selection.pod_globs) {
    const std::string given = glob;
    if (!contains(glob, "/"))
      glob.insert(0, selection.pod_namespaces.size() == 1 ? selection.pod_namespaces[0] + "/" : "*/");
    if (any_of(names, [&](const std::string& name) { return pod_matches(glob, name); })) continue;
    const std::string problem =
        fmt::format("--pod: this node has no pod '{}'; {}", given, suggest(given, names));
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
