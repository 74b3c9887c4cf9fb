// The machine, and this process's rights on it.
#pragma once

#include <string>

namespace dnstrace {

std::string host_name();
std::string kernel_release();
// Random at each boot; empty if it cannot be read.
std::string boot_id();
bool may_load_tracing_programs();
bool may_enter_namespaces();
// Whether /proc numbers processes as the kernel itself does.
bool in_first_pid_namespace();

}  // namespace dnstrace
