// Words and evidence for a packet that left this node.
#pragma once

#include "diagnose/evidence/encryption.h"

namespace dnstrace {

struct Departure {
  std::string words;
  Address peer;
  Address next_hop;
  Evidence evidence;
  std::optional<EncryptedWay> encrypted;
};

Departure departure_of(const Case& facts, const Fate& fate);

}  // namespace dnstrace
