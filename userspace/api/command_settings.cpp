#include "api/command_settings.h"

#include <utility>

#include "check/messages.h"
#include "options/reader.h"
#include "session/pod_filters.h"

namespace dnstrace {

Result<std::pair<CheckSettings, Settings>> settings_for_check(const std::vector<std::string>& names,
                                                              RunOptions options) {
  if (const Status status = check_names(names); !status) return status.error();
  auto wanted = check_settings_from(names, options);
  if (!wanted) return wanted.error();
  options.netns.clear();
  options.servers.clear();
  auto settings = settings_from(options);
  if (!settings) return settings.error();
  return std::pair(std::move(*wanted), std::move(*settings));
}

Result<ReplaySettings> settings_for_report(ReportOptions options, const std::vector<Run>& runs) {
  const auto window = window_of(options.since, options.until, runs);
  if (!window) return window.error();
  // A recording's namespaces are not here to be opened.
  std::vector<std::string> namespaces = std::exchange(options.netns, {});
  const auto settings = settings_from(options);
  if (!settings) return settings.error();
  ReplaySettings replay{
      .selection = settings->selection, .all = options.all, .most_skew = options.max_skew, .window = *window};
  Selection& selection = replay.selection;
  selection.namespace_names = std::move(namespaces);
  for (std::string& glob : selection.pod_globs) glob = with_namespace(glob, selection);
  if (const Status status = add_cause_filters(options.causes, selection); !status) return status.error();
  if (!options.cluster_file.empty()) replay.cluster_names = settings->verdicts.cluster_names;
  return replay;
}

}  // namespace dnstrace
