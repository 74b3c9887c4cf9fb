// dnstrace as a library. docs/library.md has an example.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace dnstrace {

// Each is the command-line option of that name, in the same form.
struct TraceOptions {
  std::chrono::milliseconds timeout{5000};
  std::chrono::milliseconds slow{1000};
  std::vector<uint16_t> ports{53};
  std::vector<std::string> probes;
  std::vector<std::string> pods;
  std::vector<std::string> namespaces;
  std::vector<std::string> names;
  std::vector<std::string> hooks;
  std::string node_netns;
  std::string host_root;
  std::string write;
  std::string metrics;
  bool all = false;
  bool hops = false;
  bool stack = false;
};

// One exchange, with the JSON's words. What is null there is empty here.
struct TracedExchange {
  struct End {
    std::string address;
    uint16_t port = 0;
    std::string pod;
    std::string service;
  };

  uint64_t id = 0;
  std::chrono::system_clock::time_point time;
  std::optional<std::chrono::nanoseconds> latency;
  std::string kind;
  std::string outcome;
  std::string name;  // that was asked for
  End client;
  End target;
  End backend;
  std::string cause;
  std::string confidence;
  std::string explanation;
  std::string confirm;
  std::string fix;
  bool ignored = false;
  std::string json;  // the whole record, with its hops and evidence

  bool failed() const { return !cause.empty(); }
};

struct TraceTotals {
  uint64_t exchanges = 0;
  uint64_t failed = 0;
  uint64_t lost_events = 0;
  std::vector<std::string> blind_spots;
};

// Its text names the cause in one sentence.
class TraceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Trace {
 public:
  using Receiver = std::function<void(const TracedExchange&)>;

  // Returns once every hook is live, or throws TraceError. `receiver` is then called on a thread of the
  // trace's own, one call at a time. It must not call stop(); while it blocks, events wait and may be lost.
  Trace(const TraceOptions& options, Receiver receiver);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  // Delivers what is still open as `unknown`, and takes the hooks out. It throws what the receiver threw,
  // or TraceError if the recording could not be written. A second call gives the same result.
  TraceTotals stop();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace dnstrace
#pragma GCC visibility pop
