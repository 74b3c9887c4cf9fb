// The BPF programs that other software has loaded.
#pragma once

#include <linux/bpf.h>

#include <set>
#include <string>
#include <vector>

#include "kernel/netns.h"

namespace dnstrace {

// From Linux 6.6, which the build machine's headers may predate.
constexpr uint32_t kTcxIngress = 46;
constexpr uint32_t kTcxEgress = 47;

// The full name where the program has BTF, else the 15 letters that the kernel keeps. Empty if unknown.
std::string bpf_program_name(uint32_t id);
// What the program can return, as bpf_results.h gives it.
uint32_t bpf_program_results(uint32_t id);
// The program, and each that it can reach through tail calls. Fails if there are too many to go through.
Result<std::vector<uint32_t>> bpf_programs_reached_from(uint32_t id);
// The maps that those use, the program's own first. It passes over what is too large to go through.
std::vector<bpf_map_info> bpf_maps_reached_from(uint32_t id);
// The types of the programs whose ids are above `newest`, which it moves on. Those of any dnstrace do not
// count.
std::set<uint32_t> bpf_newer_program_types(uint32_t& newest);
// The highest ids of a program and of a link, looking on from the ones given.
std::pair<uint32_t, uint32_t> newest_bpf_objects(uint32_t program, uint32_t link);
// Their ids, in the order in which they run. Empty on a kernel without tcx.
std::vector<uint32_t> tcx_programs(const Netns& netns, uint32_t ifindex, bool ingress);

}  // namespace dnstrace
