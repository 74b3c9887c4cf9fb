// A trace's results as types, and running a check or reading a recording. docs/library.md has an example.
//
// The words are those of the JSON, and what is null there is empty or zero here. trace.h's structs are
// extended by deriving, so that programs which were built against them keep running.
#pragma once

#include <algorithm>
#include <map>
#include <variant>

#include "dnstrace/trace.h"

#pragma GCC visibility push(default)
namespace dnstrace {

struct RunOptions : TraceOptions {
  std::string cluster_file;
  std::vector<std::string> expect;
  bool standby = false;
  std::string awake_for;
  std::string history;
};

// `pods`, `namespaces` and `netns` say where to send from, and `servers` where to.
struct CheckOptions : RunOptions {
  CheckOptions() { timeout = std::chrono::seconds(2); }

  std::vector<std::string> ask_for;  // the NAME arguments
};

struct ReportOptions : RunOptions {
  std::string since;
  std::string until;
  std::vector<std::string> causes;
  std::chrono::nanoseconds max_skew = std::chrono::seconds(10);
};

struct TracedHop {
  std::chrono::nanoseconds offset{};
  std::string step;
  std::string leg;
  std::string node;
  uint32_t netns = 0;
  std::string pod;
  std::string device;
  std::string function;
  std::string reason;
  std::string src;
  std::string dst;
  uint32_t mark = 0;
  std::string conntrack;
  std::string tunnel;
  std::string via;

  // Whether it is at a function that was named in `hooks`, and not at one of dnstrace's own.
  bool is_added() const { return step == "hook"; }
};

struct TracedEvidence {
  using Value = std::variant<std::monostate, int64_t, std::string, std::vector<std::string>>;

  std::string kind;
  std::map<std::string, Value> fields;

  // Empty unless the field holds a text.
  std::string text(const std::string& name) const {
    const auto field = fields.find(name);
    const std::string* words = field != fields.end() ? std::get_if<std::string>(&field->second) : nullptr;
    return words != nullptr ? *words : "";
  }
};

struct TracedAnswer {
  std::string name;
  std::string type;
  uint32_t ttl = 0;
  std::string data;
};

struct DetailedExchange : TracedExchange {
  std::string node;
  std::string transport;
  std::string type;  // of the question
  std::string rcode;
  std::vector<TracedAnswer> answers;
  std::string symptom;
  uint64_t incident = 0;
  std::vector<uint64_t> caused_by;
  std::vector<TracedEvidence> evidence;  // the culprit first
  std::vector<TracedHop> path;           // its hops; a healthy exchange has them only with `hops`

  bool was_answered() const { return outcome == "answered" && !failed(); }
  bool was_translated() const { return target.address != backend.address || target.port != backend.port; }
  // Whether the request came in or went out on a device of that name.
  bool crossed(const std::string& device) const {
    return std::any_of(path.begin(), path.end(), [&](const TracedHop& hop) {
      return hop.leg == "request" && hop.device == device &&
             (hop.step == "receive" || hop.step == "transmit");
    });
  }
};

struct TracedChange {
  uint64_t id = 0;
  std::chrono::system_clock::time_point time;
  std::string node;
  uint32_t netns = 0;
  std::string object;
  std::string action;
  std::string detail;
  bool routine = false;
};

struct TracedIncident {
  uint64_t id = 0;
  std::string state;
  bool ignored = false;
  DetailedExchange root;  // with the incident's cause, evidence, explanation and fix
  std::chrono::system_clock::time_point first;
  std::chrono::system_clock::time_point last;
  std::optional<std::chrono::system_clock::time_point> ended;
  uint64_t merged_into = 0;
  uint64_t exchanges = 0;
  std::map<std::string, uint64_t> symptoms;
  std::vector<TracedExchange::End> clients;
  std::vector<TracedChange> began_after;
  std::vector<TracedChange> ended_after;
};

struct TracedCheck {
  std::string status;
  std::string from;
  std::string role;
  std::string subject;
  DetailedExchange exchange;
};

struct Conclusion {
  TraceTotals totals;
  std::vector<TracedIncident> incidents;        // the most harmful first
  std::vector<std::string> unmet_expectations;  // those in `expect` that did not happen
  std::vector<std::string> advice;

  // As --fail and --expect judge: nothing failed but what was meant to, and enough was seen to say so.
  bool passed() const {
    return totals.failed == totals.ignored && unmet_expectations.empty() && !totals.inconclusive;
  }
};

struct CheckConclusion : Conclusion {
  std::vector<TracedCheck> checks;
  bool traced = false;
  std::vector<std::string> notes;
};

// A trace calls it as it does a Receiver.
class Observer {
 public:
  virtual ~Observer() = default;
  // Failures only, unless `all` is set. A DNS server's failed connections come too, with the kind
  // "connection".
  virtual void on_exchange(const DetailedExchange& /*exchange*/) {}
  virtual void on_change(const TracedChange& /*change*/) {}
  // As it opens, and as it ends.
  virtual void on_incident(const TracedIncident& /*incident*/) {}
};

// Keeps all that it is given. Read it after the trace has stopped.
struct Collector : Observer {
  std::vector<DetailedExchange> exchanges;
  std::vector<TracedChange> changes;

  void on_exchange(const DetailedExchange& exchange) override { exchanges.push_back(exchange); }
  void on_change(const TracedChange& change) override { changes.push_back(change); }
};

// These two print nothing, and throw TraceError.

// As `dnstrace check`. It returns once the kernel has taken the hooks out.
CheckConclusion run_check(const CheckOptions& options);
// As `dnstrace report`, on the calling thread and without root. If a file is damaged, it throws once
// `observer` has had all that could be read.
Conclusion read_recordings(const std::vector<std::string>& paths, const ReportOptions& options,
                           Observer* observer = nullptr);

}  // namespace dnstrace
#pragma GCC visibility pop
