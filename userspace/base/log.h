// Messages for standard error. Results never go here.
#pragma once

#include <string_view>

namespace dnstrace::log {

void set_verbose(bool verbose);
void debug(std::string_view message);
void info(std::string_view message);
void warn(std::string_view message);
void error(std::string_view message);

}  // namespace dnstrace::log
