#include "session/settings.h"

#include <fmt/core.h>

#include "kernel/host.h"

namespace dnstrace {

Status SessionSettings::complete() {
  if (analysis.probe_targets.size() > CaptureSettings::kMostProbeTargets)
    return Error{fmt::format("--probe: at most {} can be given", CaptureSettings::kMostProbeTargets)};
  if (capture.chosen_functions.size() > CaptureSettings::kMostChosenFunctions)
    return Error{fmt::format("--hook: at most {} can be given", CaptureSettings::kMostChosenFunctions)};
  if (capture.attach == AttachMode::fentry && !capture.btf_file.empty())
    return Error{"--attach fentry needs the kernel's own BTF, so it cannot be used with --btf"};
  if (node_name.empty()) node_name = host_name();
  const bool records = !recording.path.empty();
  capture.probe_targets = analysis.probe_targets;
  capture.timeout = analysis.timeout;
  capture.headers = analysis.keeps_bytes = records;
  analysis.all_hops |= records;
  analysis.all_exchanges |= records;
  analysis.has_details = records || capture.stacks || !capture.chosen_functions.empty();
  analysis.filters_by_pod = !selection.pod_globs.empty() || !selection.pod_namespaces.empty();
  return {};
}

}  // namespace dnstrace
