// What one node's exchange becomes, given another node's.
#pragma once

#include "replay/survey.h"

namespace dnstrace {

// Moves all of its times.
void shift(Exchange& exchange, Duration offset);
void shift(NodeChange& change, Duration offset);

// Whether its verdict says only that something went wrong out of sight.
bool ends_out_of_sight(const Exchange& exchange);
// The node that a backend is on knows more of it.
void adopt_backend(Exchange& own, const Exchange& other);
// Adds the path on the other node, and takes its verdict where that says more. Returns whether it took its
// cause.
bool join(Exchange& own, Exchange&& other, const ClockOffset& to_other);
// WireGuard or IPsec, if the request was last seen in it or going in. Else none.
Tunnel encrypting_tunnel(const Exchange& exchange);
// `node` dropped what carried the request, or may have.
void blame_encrypted_drop(Exchange& own, const EncryptedDropIndex::Match& match, const std::string& node);
// The request left the last of its nodes, and did not come to `node`.
void blame_the_way(Exchange& own, const std::string& node, const ClockOffset& to_other, bool stood_by);

}  // namespace dnstrace
