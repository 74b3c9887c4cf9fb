#pragma once

#include "base/result.h"
#include "dnstrace/trace.h"
#include "model/settings.h"

namespace dnstrace {

// The command line. What it shares with the library stays as text in `given`, for settings_from() to check.
struct Options {
  enum class Command : uint8_t { trace, check, report, pods, doctor, idle, print };
  enum class Format : uint8_t { text, json, junit, html, pcapng };

  Command command = Command::trace;
  std::string text_to_print;  // of a command that only prints

  TraceOptions given;
  CheckSettings check;
  std::optional<Duration> duration;
  std::vector<std::string> child;

  std::vector<std::string> recordings;
  std::vector<std::string> recorded_namespaces;  // the --netns of a report, which are not here to be opened
  std::vector<uint64_t> sizes_in_input;
  Duration most_skew = 10s;
  bool state = false;

  Format format = Format::text;
  std::string ready_file;
  bool fold = false;
  bool fail = false;
  bool until_eof = false;
  bool verbose = false;
};

// `arguments` lacks the program's name. The error names the option and the value at fault.
Result<Options> parse_options(std::vector<std::string> arguments);

}  // namespace dnstrace
