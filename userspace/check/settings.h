#pragma once

#include <string>
#include <vector>

#include "model/resolv_conf.h"

namespace dnstrace {

// What the user asked `dnstrace check` for.
struct CheckSettings {
  static constexpr size_t kMostNames = 8;
  static constexpr size_t kMostChecks = 256;

  std::vector<std::string> netns_paths;
  std::vector<Nameserver> servers;  // in place of resolv.conf's
  std::vector<std::string> names;
};

}  // namespace dnstrace
