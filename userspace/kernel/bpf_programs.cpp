#include "kernel/bpf_programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "base/lists.h"
#include "base/text.h"
#include "kernel/bpf_maps.h"
#include "kernel/bpf_results.h"

namespace dnstrace {
namespace {

template <typename Info>
bool read_info(const UniqueFd& object, Info& info) {
  uint32_t size = sizeof(info);
  return object && bpf_obj_get_info_by_fd(object.get(), &info, &size) == 0;
}

std::optional<std::vector<uint32_t>> maps_of_program(uint32_t id) {
  constexpr size_t kMostMaps = 256;
  std::vector<uint32_t> maps(kMostMaps);
  bpf_prog_info info{};
  info.nr_map_ids = maps.size();
  info.map_ids = reinterpret_cast<uintptr_t>(maps.data());
  if (!read_info(UniqueFd(bpf_prog_get_fd_by_id(id)), info) || info.nr_map_ids > kMostMaps)
    return std::nullopt;
  maps.resize(info.nr_map_ids);
  return maps;
}

struct Reach {
  std::vector<uint32_t> programs;
  std::vector<bpf_map_info> maps;
  bool whole = true;
};

Reach reach_of(uint32_t id) {
  constexpr size_t kMostPrograms = 128;
  constexpr uint32_t kMostInnerMaps = 4;
  size_t slots_left = 4096;
  Reach reach{{id}};
  std::vector<uint32_t> maps_seen;
  const auto add_map = [&](uint32_t map_id) -> std::optional<bpf_map_info> {
    if (holds(maps_seen, map_id)) return std::nullopt;
    maps_seen.push_back(map_id);
    const auto info = bpf_map_info_of(map_id);
    if (info) reach.maps.push_back(*info);
    reach.whole &= info.has_value();
    return info;
  };
  for (size_t next = 0; next < std::min(reach.programs.size(), kMostPrograms); next++) {
    const auto maps = maps_of_program(reach.programs[next]);
    reach.whole &= maps.has_value();
    for (const uint32_t map_id : maps.value_or(std::vector<uint32_t>())) {
      const auto map = add_map(map_id);
      if (map && map->type == BPF_MAP_TYPE_ARRAY_OF_MAPS && map->max_entries <= kMostInnerMaps) {
        for (const uint32_t inner : bpf_ids_in(*map)) add_map(inner);
      }
      if (!map || map->type != BPF_MAP_TYPE_PROG_ARRAY) continue;
      reach.whole &= map->max_entries <= slots_left;
      if (map->max_entries > slots_left) continue;
      slots_left -= map->max_entries;
      for (const uint32_t called : bpf_ids_in(*map)) add_once(reach.programs, called);
    }
  }
  reach.whole &= reach.programs.size() <= kMostPrograms;
  return reach;
}

}  // namespace

uint32_t bpf_program_results(uint32_t id) {
  constexpr size_t kMostInstructions = 100000;
  const UniqueFd program(bpf_prog_get_fd_by_id(id));
  bpf_prog_info sizes{};
  if (!read_info(program, sizes) || sizes.xlated_prog_len / sizeof(bpf_insn) > kMostInstructions)
    return kAnyResult;
  std::vector<bpf_insn> code(sizes.xlated_prog_len / sizeof(bpf_insn));
  bpf_prog_info info{};
  info.xlated_prog_len = sizes.xlated_prog_len;
  info.xlated_prog_insns = reinterpret_cast<uintptr_t>(code.data());
  // The kernel clears the pointer if it will not show the instructions.
  return read_info(program, info) && info.xlated_prog_insns != 0 ? possible_results(code) : kAnyResult;
}

Result<std::vector<uint32_t>> bpf_programs_reached_from(uint32_t id) {
  Reach reach = reach_of(id);
  if (!reach.whole) return Error{"cannot follow all of a BPF program's tail calls"};
  return std::move(reach.programs);
}

std::vector<bpf_map_info> bpf_maps_reached_from(uint32_t id) {
  return reach_of(id).maps;
}

std::string bpf_program_name(uint32_t id) {
  const UniqueFd program(bpf_prog_get_fd_by_id(id));
  bpf_func_info first{};
  bpf_prog_info info{};
  info.nr_func_info = 1;
  info.func_info_rec_size = sizeof(first);
  info.func_info = reinterpret_cast<uintptr_t>(&first);
  if (!read_info(program, info)) return {};
  std::string name(bounded_string(info.name, sizeof(info.name)));
  if (name.size() + 1 < sizeof(info.name) || info.btf_id == 0) return name;

  const std::unique_ptr<btf, void (*)(btf*)> types(btf__load_from_kernel_by_id(info.btf_id), btf__free);
  const btf_type* function = types ? btf__type_by_id(types.get(), first.type_id) : nullptr;
  const char* full = function != nullptr ? btf__name_by_offset(types.get(), function->name_off) : nullptr;
  return full != nullptr && std::string_view(full).starts_with(name) ? full : name;
}

std::set<uint32_t> bpf_newer_program_types(uint32_t& newest) {
  std::set<uint32_t> types;
  while (bpf_prog_get_next_id(newest, &newest) == 0) {
    bpf_prog_info info{};
    if (read_info(UniqueFd(bpf_prog_get_fd_by_id(newest)), info) &&
        !bounded_string(info.name, sizeof(info.name)).starts_with("dnstrace_"))
      types.insert(info.type);
  }
  return types;
}

std::pair<uint32_t, uint32_t> newest_bpf_objects(uint32_t program, uint32_t link) {
  while (bpf_prog_get_next_id(program, &program) == 0) continue;
  while (bpf_link_get_next_id(link, &link) == 0) continue;
  return {program, link};
}

std::vector<uint32_t> tcx_programs(const Netns& netns, uint32_t ifindex, bool ingress) {
  const auto visit = NetnsVisit::enter(netns);
  if (!visit) return {};
  std::array<uint32_t, 64> ids{};
  // The kernel writes a revision past the end of older headers' query, so libbpf's own request is too small.
  bpf_attr request;
  std::memset(&request, 0, sizeof(request));
  request.query.target_fd = ifindex;
  request.query.attach_type = ingress ? kTcxIngress : kTcxEgress;
  request.query.prog_ids = reinterpret_cast<uintptr_t>(ids.data());
  request.query.prog_cnt = ids.size();
  if (syscall(SYS_bpf, BPF_PROG_QUERY, &request, sizeof(request)) != 0) return {};
  return {ids.begin(), ids.begin() + std::min<size_t>(request.query.prog_cnt, ids.size())};
}

}  // namespace dnstrace
