#include "kernel/btf.h"

#include <bpf/btf.h>
#include <unistd.h>

#include <cerrno>

namespace dnstrace {
namespace {

const std::string kKernelFolder = "/sys/kernel/btf/";

const btf_type* find(const btf* types, const std::string& name, uint32_t kind) {
  const int id = btf__find_by_name_kind(types, name.c_str(), kind);
  return id > 0 ? btf__type_by_id(types, id) : nullptr;
}

std::optional<unsigned> arity_in(const btf* types, const std::string& name) {
  const btf_type* function = find(types, name, BTF_KIND_FUNC);
  if (function == nullptr) return std::nullopt;
  return btf_vlen(btf__type_by_id(types, function->type));
}

}  // namespace

KernelTypes::KernelTypes() : types_(nullptr, btf__free) {}

Result<KernelTypes> KernelTypes::load(const std::string& file) {
  const std::string path = file.empty() ? kKernelFolder + "vmlinux" : file;
  if (access(path.c_str(), R_OK) != 0) {
    if (!file.empty()) return system_error(file, errno);
    return Error{"this kernel has no BTF (" + path + " is missing); pass a BTF file made for it with --btf"};
  }
  KernelTypes loaded;
  loaded.types_.reset(btf__parse(path.c_str(), nullptr));
  if (!loaded.types_ || !loaded.has_struct("sk_buff")) return Error{path + " does not hold a kernel's BTF"};
  return loaded;
}

std::optional<unsigned> KernelTypes::function_arity(const std::string& name,
                                                    const std::string& module) const {
  const std::string path = kKernelFolder + module;
  if (module.empty() || access(path.c_str(), R_OK) != 0) return arity_in(types_.get(), name);
  const std::unique_ptr<btf, void (*)(btf*)> split(btf__parse_raw_split(path.c_str(), types_.get()),
                                                   btf__free);
  return split ? arity_in(split.get(), name) : std::nullopt;
}

std::optional<unsigned> KernelTypes::tracepoint_arity(const std::string& name) const {
  const btf_type* alias = find(types_.get(), "btf_trace_" + name, BTF_KIND_TYPEDEF);
  if (alias == nullptr) return std::nullopt;
  const btf_type* pointer = btf__type_by_id(types_.get(), alias->type);
  // The first parameter is the tracepoint's own.
  return btf_vlen(btf__type_by_id(types_.get(), pointer->type)) - 1;
}

bool KernelTypes::has_struct(const std::string& name) const {
  return find(types_.get(), name, BTF_KIND_STRUCT) != nullptr;
}

std::map<uint32_t, std::string> KernelTypes::drop_reasons() const {
  constexpr std::string_view kPrefix = "SKB_DROP_REASON_";
  std::map<uint32_t, std::string> reasons;
  const btf_type* type = find(types_.get(), "skb_drop_reason", BTF_KIND_ENUM);
  if (type == nullptr) return reasons;
  for (unsigned i = 0; i < btf_vlen(type); i++) {
    const auto& value = btf_enum(type)[i];
    std::string_view name = btf__name_by_offset(types_.get(), value.name_off);
    if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
    reasons.emplace(value.val, name);
  }
  return reasons;
}

}  // namespace dnstrace
