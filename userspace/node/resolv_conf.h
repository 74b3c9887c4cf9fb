#pragma once

#include <vector>

#include "model/address.h"

namespace dnstrace {

std::vector<Address> parse_nameservers(std::string_view resolv_conf);
// Reads ROOT/etc/resolv.conf. The root may be a pod's: links cannot lead out of it, and only a regular
// file is opened. Empty if there is none.
std::vector<Address> read_nameservers(const std::string& root);

}  // namespace dnstrace
