// Reads what `kubectl get pods,services,nodes -A -o json` prints, as a stream. It keeps only names and
// addresses.
#pragma once

#include "base/result.h"
#include "model/cluster_names.h"

namespace dnstrace {

constexpr size_t kMostClusterNames = 1000000;

// It reads up to the end, or to a NUL, so that standard input can stay open after it. No error quotes the
// file.
Result<ClusterNames> read_cluster_names(int fd);

}  // namespace dnstrace
