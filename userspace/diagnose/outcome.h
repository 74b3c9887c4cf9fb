// Decides what became of an exchange, before any cause is sought.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

struct Ending {
  Ending(Outcome known) : outcome(known) {}
  Ending(Doubt reason) : doubt(reason) {}

  Outcome outcome = Outcome::unknown;
  Doubt doubt = Doubt::none;
};

Ending ending_of(const Case& facts);

}  // namespace dnstrace
