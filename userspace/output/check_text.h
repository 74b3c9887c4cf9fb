#pragma once

#include "model/check.h"
#include "output/text_printer.h"

namespace dnstrace {

// A table of what works, and then the verdict on each kind of failure. With `all`, a line for each success
// too.
std::string check_text(const CheckReport& report, const TextPrinter::Settings& settings, bool all);

}  // namespace dnstrace
