// Has the kernel look up each symbol, which saves half a second and some megabytes over reading its table.
#pragma once

#include <memory>

#include "kernel/symbols.h"

namespace dnstrace {

// Null before Linux 5.16, and where the kernel hides its addresses.
std::unique_ptr<KernelSymbols> start_symbol_lookup();

}  // namespace dnstrace
