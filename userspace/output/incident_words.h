// An incident in words, for every output that people read. All of them are safe for a terminal.
#pragma once

#include <functional>

#include "model/incident.h"

namespace dnstrace {

using Clock = std::function<std::string(Time)>;

struct Fact {
  std::string_view label;
  std::string text;
};

// "firewall-rule (observed)"
std::string cause_of(const Incident& incident);
// "18 failures, still open"
std::string state_of(const Incident& incident, const Clock& clock);
// The explanation, as a sentence.
std::string account_of(const Incident& incident);
// "10:42:07, after route added: ..." for one that has ended; else what is known of its being open.
std::string ending_of(const Incident& incident, const Clock& clock);
// Whom it hurts, its path, its times, `confirm` and `fix`. Without a clock, the times are left out.
std::vector<Fact> facts_of(const Incident& incident, const Clock& clock);
// The account and the facts, indented.
std::string incident_body(const Incident& incident, const std::vector<Fact>& facts, size_t width);

}  // namespace dnstrace
