#pragma once

#include "analysis/selection.h"
#include "analysis/settings.h"
#include "base/result.h"
#include "capture/settings.h"
#include "check/settings.h"

namespace dnstrace {

struct Options {
  enum class Command : uint8_t { trace, check, pods, doctor, idle, print };
  enum class Format : uint8_t { text, json, junit };

  Command command = Command::trace;
  std::string text_to_print;  // the help, the version or an explanation

  CaptureSettings capture;
  AnalysisSettings analysis;
  Selection selection;
  CheckSettings check;
  std::string node_netns;
  std::string host_root;
  std::optional<Duration> duration;
  std::vector<std::string> child;

  Format format = Format::text;
  std::string output_file;
  std::string ready_file;
  bool all = false;
  bool hops = false;
  bool fail = false;
  bool until_eof = false;
  bool verbose = false;
};

// `arguments` lacks the program's name. The error names the option and the value at fault.
Result<Options> parse_options(std::vector<std::string> arguments);

}  // namespace dnstrace
