// Says more about a name that was not found. Only a check knows the name as it was given, and its pod's
// resolv.conf.
#pragma once

#include "diagnose/diagnosis.h"
#include "model/check.h"

namespace dnstrace {

void add_name_hints(const Check& check, Exchange& exchange, Knowledge& knowledge);

}  // namespace dnstrace
