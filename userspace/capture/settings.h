#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/time.h"
#include "model/address.h"

namespace dnstrace {

enum class AttachMode : uint8_t { automatic, fentry, kprobe };
enum class TcMode : uint8_t { automatic, tcx, clsact, off };

struct CaptureSettings {
  static constexpr size_t kMostProbeTargets = 16;
  static constexpr size_t kMostChosenFunctions = 32;

  AttachMode attach = AttachMode::automatic;
  TcMode tc = TcMode::automatic;
  std::string btf_file;
  std::vector<uint16_t> dns_ports{53};
  std::vector<Endpoint> probe_targets;
  Duration timeout = 5s;
  uint32_t ring_bytes = 4 << 20;  // a power of two
  std::set<std::string> without;  // hooks to leave out
  std::vector<std::string> chosen_functions;
  bool stacks = false;
  bool headers = false;
};

}  // namespace dnstrace
