#pragma once

#include <vector>

#include "base/time.h"
#include "model/address.h"

namespace dnstrace {

struct AnalysisSettings {
  Duration timeout = 5s;
  Duration slow = 1s;
  bool all_exchanges = false;  // healthy ones are shown, so they need their Services' names
  bool all_hops = false;       // keep the paths of healthy exchanges too
  bool has_details = false;    // the kernel sends headers, stacks or hops at chosen functions
  bool keeps_bytes = false;
  bool filters_by_pod = false;
  std::vector<Endpoint> probe_targets;
  std::vector<uint16_t> own_probes;  // the ports from which dnstrace itself probes
  std::vector<Address> dns_services;
  std::vector<Prefix> pod_prefixes;
};

}  // namespace dnstrace
