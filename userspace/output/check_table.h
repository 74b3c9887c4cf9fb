#pragma once

#include "model/check.h"

namespace dnstrace {

// A row for each target, and a column for each name, from each place that queries were sent from.
std::string check_table(const CheckReport& report, bool colour);

}  // namespace dnstrace
