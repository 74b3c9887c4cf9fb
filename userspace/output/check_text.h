#pragma once

#include "model/check.h"
#include "output/text_printer.h"

namespace dnstrace {

// A verdict in one line, each incident, and what works. With `all`, every check too.
std::string check_text(const CheckReport& report, const TextPrinter::Settings& settings, bool all);

}  // namespace dnstrace
