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

// Each is the command-line option of that name, in the same form. A list is one that may be repeated.
struct TraceOptions {
  std::chrono::nanoseconds timeout = std::chrono::seconds(5);
  std::chrono::nanoseconds slow = std::chrono::seconds(1);
  std::vector<uint16_t> ports{53};
  std::vector<std::string> probes;
  std::vector<std::string> dns_services;
  std::vector<std::string> pod_cidrs;
  std::vector<std::string> hooks;
  bool stack = false;

  std::vector<std::string> pods;
  std::vector<std::string> namespaces;
  std::vector<std::string> netns;
  std::vector<std::string> not_netns;
  std::vector<std::string> names;
  std::vector<std::string> servers;
  std::vector<std::string> kinds;
  std::vector<std::string> ignore;

  std::string output;  // "text" or "json" prints as the command does; empty prints nothing
  std::string output_file;
  bool all = false;
  bool hops = false;
  bool shares_terminal = false;  // another program prints there too, so no running count is shown

  std::string write;
  std::string max_size;
  bool failures_only = false;
  std::string metrics;

  std::string node_netns;
  std::string node_name;
  std::string host_root;
  std::string attach;
  std::string tc;
  std::string btf;
  std::string ring_size;
  std::vector<std::string> without;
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
  uint64_t failed = 0;  // the ignored ones too
  uint64_t ignored = 0;
  uint64_t lost_events = 0;
  bool inconclusive = false;  // so little was seen that finding no failure proves nothing
  std::vector<std::string> blind_spots;
};

// Its text names the cause in one sentence.
class TraceError : public std::runtime_error {
 public:
  enum class Kind : uint8_t {
    cannot_trace,  // on this machine, or as this user
    bad_option,
    cannot_write,
  };

  TraceError(Kind kind, const std::string& text) : std::runtime_error(text), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

class Trace {
 public:
  using Receiver = std::function<void(const TracedExchange&)>;

  // Returns once every hook is live, or throws TraceError. `receiver` is then called on a thread of the
  // trace's own, one call at a time. It must not call stop(); while it blocks, events wait and may be lost.
  explicit Trace(const TraceOptions& options, Receiver receiver = {});
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  // Stops, and waits until the kernel has taken the hooks out.
  ~Trace();

  // False once there is no use in going on: the output was closed, or the receiver threw.
  bool is_wanted() const;
  // Whether each exchange that began before then has its verdict. Ask again, with the same time, until it
  // has.
  bool has_settled(std::chrono::steady_clock::time_point time);
  // Delivers what is still open as `unknown`, and prints the summary, with `command_status` in it. It throws
  // what the receiver threw, or TraceError if the recording is not whole. A second call gives the same
  // result.
  TraceTotals stop(std::optional<int> command_status = std::nullopt);
  // Waits for the output's reader. Returns false if the time ran out, and throws TraceError if writing
  // failed.
  bool flush(std::chrono::milliseconds patience);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace dnstrace
#pragma GCC visibility pop
