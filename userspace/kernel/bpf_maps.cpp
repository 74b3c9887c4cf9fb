#include "kernel/bpf_maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <cerrno>

#include "base/file.h"
#include "base/lists.h"

namespace dnstrace {
namespace {

struct OpenMap {
  UniqueFd fd;
  bpf_map_info info{};
};

std::optional<OpenMap> open_map(uint32_t id) {
  bpf_get_fd_by_id_opts options{};
  options.sz = sizeof(options);
  options.open_flags = BPF_F_RDONLY;
  OpenMap map{UniqueFd(bpf_map_get_fd_by_id_opts(id, &options))};
  uint32_t size = sizeof(map.info);
  if (!map.fd || bpf_obj_get_info_by_fd(map.fd.get(), &map.info, &size) != 0) return std::nullopt;
  return map;
}

bool has_value_for_each_cpu(const bpf_map_info& map) {
  return map.type == BPF_MAP_TYPE_PERCPU_HASH || map.type == BPF_MAP_TYPE_PERCPU_ARRAY ||
         map.type == BPF_MAP_TYPE_LRU_PERCPU_HASH || map.type == BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE;
}

Error unreadable_map() {
  return {"cannot read a BPF map"};
}

}  // namespace

std::optional<bpf_map_info> bpf_map_info_of(uint32_t id) {
  const auto map = open_map(id);
  return map ? std::optional(map->info) : std::nullopt;
}

std::vector<uint32_t> bpf_ids_in(const bpf_map_info& array) {
  std::vector<uint32_t> ids;
  const auto map = open_map(array.id);
  for (uint32_t slot = 0, id = 0; map && slot < array.max_entries; slot++) {
    if (bpf_map_lookup_elem(map->fd.get(), &slot, &id) == 0) add_once(ids, id);
  }
  return ids;
}

Result<std::vector<uint8_t>> bpf_map_value(uint32_t id, std::span<const uint8_t> key) {
  const auto map = open_map(id);
  const int cpus = libbpf_num_possible_cpus();
  if (!map || key.size() != map->info.key_size || cpus < 1) return unreadable_map();
  const size_t size = map->info.value_size;
  std::vector<uint8_t> value(has_value_for_each_cpu(map->info) ? (size + 7) / 8 * 8 * cpus : size);
  if (bpf_map_lookup_elem(map->fd.get(), key.data(), value.data()) == 0) return value;
  if (errno != ENOENT) return unreadable_map();
  return std::vector<uint8_t>();
}

Result<std::vector<std::vector<uint8_t>>> bpf_map_keys(uint32_t id) {
  constexpr size_t kMostKeys = 100000;
  const auto map = open_map(id);
  if (!map) return unreadable_map();
  std::vector<std::vector<uint8_t>> keys;
  std::vector<uint8_t> next(map->info.key_size);
  while (bpf_map_get_next_key(map->fd.get(), keys.empty() ? nullptr : keys.back().data(), next.data()) == 0) {
    if (keys.size() == kMostKeys) return Error{"a BPF map has too many entries to go through"};
    keys.push_back(next);
  }
  if (errno != ENOENT) return unreadable_map();
  return keys;
}

}  // namespace dnstrace
