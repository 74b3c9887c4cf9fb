// All that a trace is told, by the command line or by a program that embeds it.
#pragma once

#include "analysis/selection.h"
#include "analysis/settings.h"
#include "base/result.h"
#include "capture/settings.h"

namespace dnstrace {

struct RecordingSettings {
  static constexpr uint64_t kLeastCap = 1 << 20;

  std::string path;  // empty for none
  uint64_t most_bytes = 1 << 30;
  bool failures_only = false;
};

struct SessionSettings {
  CaptureSettings capture;
  AnalysisSettings analysis;
  Selection selection;
  RecordingSettings recording;
  std::optional<Endpoint> metrics;
  std::string node_netns;
  std::string node_name;  // the host name, if empty
  std::string host_root;

  // Checks what no one setting shows, and fills in those that follow from others.
  Status complete();
};

}  // namespace dnstrace
