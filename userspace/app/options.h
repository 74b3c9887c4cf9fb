#pragma once

#include "base/result.h"
#include "dnstrace/results.h"
#include "model/settings.h"

namespace dnstrace {

// The command line. What it shares with the library stays as text in `given`, for settings_from() to check.
struct Options {
  enum class Command : uint8_t { trace, top, check, report, pods, doctor, export_history, idle, print, help };
  enum class Format : uint8_t { text, json, junit, html, pcapng };

  Command command = Command::trace;
  std::string text_to_print;  // of the last two commands, of which `help` wraps it

  ReportOptions given;
  std::vector<std::string> names;  // for check
  std::optional<Duration> duration;
  std::vector<std::string> child;

  std::vector<std::string> recordings;

  std::vector<uint64_t> sizes_in_input;
  std::vector<std::string> missing_nodes;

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
