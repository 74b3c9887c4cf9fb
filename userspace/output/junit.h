// JUnit XML, which CI systems show as test results.
#pragma once

#include "model/check.h"
#include "output/text_printer.h"

namespace dnstrace {

// A case for each check. A warning is a skipped case.
std::string check_junit(const CheckReport& report, TextPrinter::Settings settings);

}  // namespace dnstrace
