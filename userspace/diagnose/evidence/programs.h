// Words and evidence for an XDP or tc program.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

Evidence program_evidence(const Program& program, std::string_view hook, const Hop& drop,
                          std::string_view verdict);
std::string name_program(const Program& program);

}  // namespace dnstrace
