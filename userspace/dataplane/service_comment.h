// kube-proxy names a Service in the comments of its rules, in the same way in each of its modes.
#pragma once

#include "dataplane/service.h"

namespace dnstrace {

// From "kube-system/kube-dns:dns cluster IP" or the like. A name that the Service has already is kept.
void read_service_name(const std::vector<std::string>& comments, Service& service);

}  // namespace dnstrace
