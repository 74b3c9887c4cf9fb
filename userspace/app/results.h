// Where a command's results go, and how they look there.
#pragma once

#include "app/options.h"
#include "app/stop_signals.h"
#include "base/file.h"
#include "output/text_printer.h"
#include "output/writer.h"

namespace dnstrace {

// --output-file, or standard output; or standard error, if a recording has that.
Result<UniqueFd> open_output(const Options& options);
TextPrinter::Settings text_settings(const Options& options, int fd);
// For a command that has all of its results at once. An error is logged.
bool write_results(int fd, std::string_view text);
// Waits for the writer until a signal comes. An error is logged.
bool finish_writing(Writer& writer, StopSignals& signals, bool interrupted);

}  // namespace dnstrace
