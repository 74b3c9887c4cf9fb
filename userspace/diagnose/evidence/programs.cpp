#include "diagnose/evidence/programs.h"

#include <fmt/core.h>

namespace dnstrace {

Evidence program_evidence(const Program& program, std::string_view hook, const Hop& drop,
                          std::string_view verdict) {
  return {"program",
          {{"hook", std::string(hook)},
           {"device", std::string(drop.device.view())},
           {"program", text_or_null(program.name)},
           {"id", program.id != 0 ? Evidence::Value(program.id) : Evidence::Value()},
           {"verdict", std::string(verdict)}}};
}

std::string name_program(const Program& program) {
  return program.id != 0 ? fmt::format("{} (id {})", program.name, program.id) : program.name;
}

}  // namespace dnstrace
