// One culprit, with every failure that it caused.
#pragma once

#include <map>

#include "model/exchange.h"

namespace dnstrace {

struct Incident {
  static constexpr size_t kMostClients = 16;
  static constexpr size_t kMostTargets = 4;

  enum class End : uint8_t {
    none,
    answered,  // one of its clients got what it had failed to get
    quiet,     // nothing has failed for a long time, and no answer has shown that it is mended
    merged,    // its failures turned out to follow from another incident
  };

  RecordId id = 0;  // from a series of their own
  Exchange root;    // the failure that shows the culprit best
  Time first{};
  Time last{};
  // The same, with the failures that do not count.
  Time first_seen = Time::max();
  Time last_seen = Time::min();
  uint64_t exchanges = 0;
  uint64_t ignored_exchanges = 0;
  std::map<std::string_view, uint64_t> symptoms;  // the exchanges, by their own causes
  uint32_t relapses = 0;                          // how often it came back soon after it seemed to end

  // Whom it hurts, and on which ways.
  std::vector<Party> clients;
  bool more_clients = false;
  std::vector<std::string> nodes;     // the clients', in a report
  std::vector<Protocol> transports;   // of the queries
  std::vector<std::string> services;  // that the queries were for
  bool hurts_direct_queries = false;
  std::vector<std::string> probed;

  std::vector<NodeChange> began_after;
  End end = End::none;
  Time ended{};
  std::vector<NodeChange> ended_after;
  RecordId merged_into = 0;

  bool is_open() const { return end == End::none; }
  bool is_ignored() const { return ignored_exchanges == exchanges; }
  const Finding& finding() const {
    static const Finding kNone;
    return root.finding ? *root.finding : kNone;
  }

  void count(const Exchange& failure);
  void absorb(const Incident& other);
};

}  // namespace dnstrace
