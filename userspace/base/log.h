// Messages for standard error. Results never go here.
#pragma once

#include <string>
#include <string_view>

namespace dnstrace::log {

void set_verbose(bool verbose);
void debug(std::string_view message);
void info(std::string_view message);
void warn(std::string_view message);
// For what is noticed again at each look.
void warn_once(const std::string& message);
void error(std::string_view message);

}  // namespace dnstrace::log
