// Habits and layouts that are no failure, but lead to them.
#pragma once

#include <map>

#include "diagnose/diagnosis.h"

namespace dnstrace {

class Advisor {
 public:
  void add(const Exchange& exchange);
  std::vector<std::string> advice(Knowledge& knowledge, Time now) const;

 private:
  struct Search {
    std::string name;
    std::string stem;
    Time time{};
    uint32_t misses = 0;
  };
  struct Truncation {
    Time truncated{};
    Time retried{};
    std::string about;
  };

  void note_miss(const Exchange& exchange);
  std::optional<std::string> about_truncation(Time now) const;
  std::optional<std::string> about_placement(Knowledge& knowledge, const Endpoint& target, Time now) const;

  std::map<std::pair<Address, uint16_t>, Search> searches_;  // by client and type
  uint64_t search_misses_ = 0;
  uint64_t queries_ = 0;
  std::string search_example_;
  std::map<std::pair<Address, uint64_t>, Truncation> truncations_;  // by client and question
  std::map<Address, Time> failed_connections_;                      // which may have been retries
  std::vector<Endpoint> services_;
};

}  // namespace dnstrace
