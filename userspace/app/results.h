// Where a command's results go, and how they look there.
#pragma once

#include "app/options.h"
#include "app/stop_signals.h"
#include "base/file.h"
#include "model/node_state.h"
#include "output/text_printer.h"
#include "output/writer.h"

namespace dnstrace {

// --output-file, or standard output.
Result<UniqueFd> open_output(const Options& options);
TextPrinter::Settings text_settings(const Options& options, int fd, NodeState& node);
// For a command that has all of its results at once. An error is logged.
bool write_results(int fd, std::string_view text);

bool finish_writing(Writer& writer, StopSignals& signals, bool interrupted);

}  // namespace dnstrace
