// One loaded instance of the embedded BPF object, with some of its programs.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "dnstrace/config.h"
#include "kernel/btf.h"

struct bpf_link;
struct dnstrace_bpf;

namespace dnstrace {

struct DetachLink {
  void operator()(bpf_link* link) const;
};
using Attachment = std::unique_ptr<bpf_link, DetachLink>;

// Sends libbpf's messages, the verifier's among them, to the debug log.
void route_libbpf_messages();

class BpfObject {
 public:
  struct Plan {
    dt_config config{};
    std::string btf_file;
    uint32_t ring_bytes = 0;
    // BTF ids for bpf/lib/memory.h, or zero.
    uint32_t cast_function = 0;
    uint32_t bytes_type = 0;
    std::map<std::string, KernelFunction, std::less<>> functions;  // that fentry and fexit programs attach to

    bool has_standby_tick = false;

    uint32_t hop_table_size() const { return config.hop_table_mask + 1; }
  };

  // libbpf looks at the kernel's modules once for each instance, so a module that comes later needs a new
  // one. With `shared`, it uses that instance's maps.
  static Result<BpfObject> load(const Plan& plan, const std::set<std::string>& programs,
                                const BpfObject* shared);

  bool has_loaded(const std::set<std::string>& programs) const;
  Result<Attachment> attach(const std::string& program) const;
  Result<Attachment> attach_kprobe(const std::string& program, const std::string& function) const;
  int program_fd(const std::string& program) const;
  int ring_fd() const;
  int hop_table_fd() const { return hop_table_.get(); }
  int query_sets_fd() const;
  int tallies_fd() const;
  dt_control& control() const;

 private:
  BpfObject();

  std::unique_ptr<dnstrace_bpf, void (*)(dnstrace_bpf*)> skeleton_;
  UniqueFd hop_table_;  // only in the object that made the maps
};

// Lockdown's confidentiality mode takes away the helpers that read kernel memory, even from root.
bool is_locked_down();

// How often the kernel skipped a program because one was running already. Zero before Linux 5.12.
uint64_t recursion_misses(int program_fd);

}  // namespace dnstrace
