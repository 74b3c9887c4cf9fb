#pragma once

#include "app/help/outline.h"

namespace dnstrace {

// In roff.
std::string man_page(const std::vector<CommandOutline>& commands);

}  // namespace dnstrace
