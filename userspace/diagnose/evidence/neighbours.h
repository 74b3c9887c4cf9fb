// Packets that waited in vain for ARP or neighbour discovery.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

// The hop at which the packet began to wait, if it never went further. Null otherwise.
const Hop* unresolved_neighbour(const Case& facts);
// The far end of a pod's veth, if the next hop is an address that nobody owns and only proxy ARP can answer
// for.
std::optional<FarEnd> arp_proxy(const Case& facts, const Hop& held);

// The namespace in view that holds the next hop's address, and the device by which it is on the link.
std::optional<FarEnd> holder_on_link(const Case& facts, const Hop& held);
// The address from which the kernel asks for the next hop.
std::optional<Address> asking_address(const Case& facts, const Hop& held);

}  // namespace dnstrace
