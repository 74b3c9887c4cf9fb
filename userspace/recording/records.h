// What a recording holds besides exchanges, changes and state. docs/recordings.md describes the format.
#pragma once

#include "model/ignored_cause.h"
#include "model/summary.h"

namespace dnstrace::recording {

constexpr std::string_view kMagic = "DNSTRACE";
constexpr uint32_t kVersion = 1;
constexpr size_t kLargestBlock = 1 << 20;
constexpr size_t kLongestList = 8192;
constexpr size_t kLongestName = 1024;
// A capped recording is FILE, and the older FILE.1 to FILE.3.
constexpr unsigned kMostParts = 4;
// For zlib: the largest window, and a gzip header.
constexpr int kGzipWindow = 15 + 16;

inline std::string path_of_part(const std::string& path, unsigned age) {
  return age == 0 ? path : path + "." + std::to_string(age);
}

struct Header {
  uint64_t run = 0;   // random; the same in all parts of one recording
  uint32_t part = 0;  // counts up
  std::string node;
  std::string netns;  // --node-netns
  std::string boot;   // the kernel's boot id
  std::string kernel;
  std::string program;
  Duration wall_offset{};
  Duration timeout{};
  std::vector<uint16_t> dns_ports;
  bool filtered = false;
  bool failures_only = false;
  std::vector<std::string> data_path;
  std::vector<std::string> blind_spots;
  std::vector<IgnoredCause> ignored;
  bool keeps_ending_answers = false;  // with `failures_only`: those that show an incident to be over
  bool is_history = false;            // made with --history, and so likely read while it is being written
};

// Written as the recording starts, and then with each flush. The counts run from the start.
struct Progress {
  Time now{};
  Duration wall_offset{};
  Time last_gap{};  // the latest time at which something may have been missed; zero if never
  uint64_t lost_events = 0;
  uint64_t unrecorded = 0;              // exchanges that the disk was too slow for
  std::vector<HealthyTotals> left_out;  // of a failures-only recording, since the last of these
  bool on_standby = false;              // at any time since the last of these
};

// Written when it changes.
struct Inventory {
  Time time{};
  std::vector<Address> addresses;  // the node's and its pods'
  std::vector<std::string> pods;
};

struct Ending {
  Time now{};
  std::vector<std::string> blind_spots;
  std::vector<std::string> advice;
  std::optional<int> command_status;
};

// Why an exchange is there.
enum class Purpose : uint8_t {
  settled,
  open,        // it stands in until the settled one comes, which a killed tracer never writes
  clock_only,  // it is in `left_out` too, and serves to compare two nodes' clocks
  evidence,    // a DNS server's connection
};

// How much of a healthy exchange is read. Less is faster.
enum class Detail : uint8_t { result, path, frames };

class Visitor {
 public:
  virtual ~Visitor() = default;
  // One that samples gets only the answered queries whose DNS id it wants.
  virtual bool samples() const { return false; }
  virtual bool wants_answered(uint16_t /*dns_id*/) const { return true; }
  // `healthy` has all but its places, hops and frames.
  virtual Detail detail_for(const Exchange& /*healthy*/) const { return Detail::frames; }
  virtual void on_header(Header&& /*header*/) {}
  virtual void on_progress(Progress&& /*progress*/) {}
  virtual void on_inventory(Inventory&& /*inventory*/) {}
  virtual void on_exchange(Exchange&& /*exchange*/, Purpose /*purpose*/) {}
  virtual void on_change(NodeChange&& /*change*/) {}
  virtual void on_recovery(Recovery&& /*recovery*/) {}
  virtual void on_state(StateListing&& /*listing*/) {}
  virtual void on_encrypted_drops(EncryptedDrops&& /*drops*/) {}
  virtual void on_ending(Ending&& /*ending*/) {}
};

}  // namespace dnstrace::recording
