#include "kernel/bpf_programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "base/text.h"

namespace dnstrace {

std::string bpf_program_name(uint32_t id) {
  const UniqueFd program(bpf_prog_get_fd_by_id(id));
  bpf_func_info first{};
  bpf_prog_info info{};
  info.nr_func_info = 1;
  info.func_info_rec_size = sizeof(first);
  info.func_info = reinterpret_cast<uintptr_t>(&first);
  uint32_t size = sizeof(info);
  if (!program || bpf_obj_get_info_by_fd(program.get(), &info, &size) != 0) return {};
  std::string name(bounded_string(info.name, sizeof(info.name)));
  if (name.size() + 1 < sizeof(info.name) || info.btf_id == 0) return name;

  const std::unique_ptr<btf, void (*)(btf*)> types(btf__load_from_kernel_by_id(info.btf_id), btf__free);
  const btf_type* function = types ? btf__type_by_id(types.get(), first.type_id) : nullptr;
  const char* full = function != nullptr ? btf__name_by_offset(types.get(), function->name_off) : nullptr;
  return full != nullptr && std::string_view(full).starts_with(name) ? full : name;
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
