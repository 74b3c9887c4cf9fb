// All that dnstrace is told, by the command line or by a program that embeds it. options/reader.cpp fills it
// in.
#pragma once

#include <memory>
#include <set>

#include "model/cluster_names.h"
#include "model/resolv_conf.h"
#include "model/selection.h"

namespace dnstrace {

enum class AttachMode : uint8_t { automatic, fentry, kprobe };
enum class TcMode : uint8_t { automatic, tcx, clsact, off };

struct CaptureSettings {
  static constexpr size_t kMostProbeTargets = 16;
  static constexpr size_t kMostExtraHooks = 32;

  AttachMode attach = AttachMode::automatic;
  TcMode tc = TcMode::automatic;
  std::string btf_file;
  std::vector<uint16_t> dns_ports{53};
  std::vector<Endpoint> probe_targets;
  Duration timeout = 5s;
  uint32_t ring_bytes = 4 << 20;         // a power of two
  std::set<std::string> without;         // hooks to leave out
  std::vector<std::string> extra_hooks;  // the functions named with --hook
  bool stacks = false;
  bool headers = false;
  bool standby = false;
  bool pairs_queries = false;  // on standby, the kernel keeps good answers to itself
  Duration overdue = 1s;       // an answer that takes longer wakes the tracer
};

struct VerdictSettings {
  Duration timeout = 5s;
  Duration slow = 1s;
  bool all_exchanges = false;  // healthy ones are shown, so they need their Services' names
  bool all_hops = false;       // keep the paths of healthy exchanges too
  bool has_details = false;    // the kernel sends headers, stacks or hops at extra hooks
  bool keeps_bytes = false;
  bool filters_by_pod = false;
  std::vector<Endpoint> probe_targets;
  std::vector<uint16_t> own_probes;  // the ports from which dnstrace itself probes
  std::vector<Address> dns_services;
  std::vector<Prefix> pod_prefixes;
  std::vector<NetnsId> dns_pods;  // known to serve DNS before any query shows it
  std::shared_ptr<const ClusterNames> cluster_names = std::make_shared<ClusterNames>();
};

struct RecordingSettings {
  static constexpr uint64_t kLeastCap = 1 << 20;

  std::string path;  // empty for none
  uint64_t most_bytes = 1 << 30;
  bool failures_only = false;
  bool is_history = false;  // the path is a folder

  std::string option() const { return is_history ? "--history" : "--write"; }
};

struct CheckSettings {
  static constexpr size_t kMostNames = 8;
  static constexpr size_t kMostChecks = 256;

  std::vector<std::string> netns_paths;
  std::vector<Nameserver> servers;  // in place of resolv.conf's
  std::vector<std::string> names;
};

struct Settings {
  CaptureSettings capture;
  VerdictSettings verdicts;
  Selection selection;
  RecordingSettings recording;
  std::optional<Endpoint> metrics;
  Duration awake_for = 30s;
  std::string node_netns;
  std::string node_name;
  std::string host_root;
};

}  // namespace dnstrace
