#include "kernel/btf.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace dnstrace {
namespace {

const std::string kKernelFolder = "/sys/kernel/btf/";

std::string types_path_of(const std::string& file) {
  return file.empty() ? kKernelFolder + "vmlinux" : file;
}

const btf_type* find(const btf* types, const std::string& name, uint32_t kind) {
  const int id = btf__find_by_name_kind(types, name.c_str(), kind);
  return id > 0 ? btf__type_by_id(types, id) : nullptr;
}

// `first_id` is the first type that belongs to the module and not to the kernel under it.
std::optional<KernelFunction> function_in(const btf* types, const std::string& name,
                                          const std::string& module, uint32_t first_id) {
  const int id = btf__find_by_name_kind(types, name.c_str(), BTF_KIND_FUNC);
  if (id <= 0) return std::nullopt;
  const auto type_id = static_cast<uint32_t>(id);
  return KernelFunction{btf_vlen(btf__type_by_id(types, btf__type_by_id(types, id)->type)), type_id,
                        type_id >= first_id ? module : ""};
}

Result<unsigned> packet_argument_in(const btf* types, const btf_type* function) {
  const auto bare = [&](uint32_t id) { return btf__type_by_id(types, btf__resolve_type(types, id)); };
  const btf_type* prototype = btf__type_by_id(types, function->type);
  for (unsigned i = 0; i < btf_vlen(prototype); i++) {
    const btf_type* argument = bare(btf_params(prototype)[i].type);
    const btf_type* target = argument != nullptr && btf_is_ptr(argument) ? bare(argument->type) : nullptr;
    if (target != nullptr && std::string_view(btf__name_by_offset(types, target->name_off)) == "sk_buff")
      return i + 1;
  }
  return Error{"it takes no sk_buff"};
}

}  // namespace

Result<UniqueFd> open_module_types(const std::string& module) {
  for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
    UniqueFd types(bpf_btf_get_fd_by_id(id));
    std::array<char, 64> name{};
    bpf_btf_info info{};
    info.name = reinterpret_cast<uintptr_t>(name.data());
    info.name_len = name.size();
    uint32_t size = sizeof(info);
    if (types && bpf_obj_get_info_by_fd(types.get(), &info, &size) == 0 && info.kernel_btf != 0 &&
        module == name.data())
      return types;
  }
  return Error{"the kernel has no type information for module " + module, ENOENT};
}

KernelTypes::KernelTypes() : types_(nullptr, btf__free) {}

Status KernelTypes::are_present(const std::string& file) {
  if (access(types_path_of(file).c_str(), R_OK) == 0) return {};
  if (!file.empty()) return system_error(file, errno);
  return Error{"this kernel has no BTF (" + types_path_of(file) +
               " is missing); pass a BTF file made for it with --btf"};
}

Result<KernelTypes> KernelTypes::load(const std::string& file) {
  if (const Status status = are_present(file); !status) return status.error();
  const std::string path = types_path_of(file);
  KernelTypes loaded;
  loaded.types_.reset(btf__parse(path.c_str(), nullptr));
  if (!loaded.types_ || !loaded.has_struct("sk_buff")) return Error{path + " does not hold a kernel's BTF"};
  return loaded;
}

std::optional<KernelFunction> KernelTypes::function(const std::string& name,
                                                    const std::string& module) const {
  const std::string path = kKernelFolder + module;
  if (module.empty() || access(path.c_str(), R_OK) != 0) return function_in(types_.get(), name, "", 0);
  const std::unique_ptr<btf, void (*)(btf*)> split(btf__parse_raw_split(path.c_str(), types_.get()),
                                                   btf__free);
  return split ? function_in(split.get(), name, module, btf__type_cnt(types_.get())) : std::nullopt;
}

Result<unsigned> KernelTypes::packet_argument_of(const std::string& function) const {
  if (const btf_type* found = find(types_.get(), function, BTF_KIND_FUNC))
    return packet_argument_in(types_.get(), found);
  for (const std::string& module : list_folder(kKernelFolder)) {
    if (module == "vmlinux") continue;
    const std::unique_ptr<btf, void (*)(btf*)> split(
        btf__parse_raw_split((kKernelFolder + module).c_str(), types_.get()), btf__free);
    if (const btf_type* found = split ? find(split.get(), function, BTF_KIND_FUNC) : nullptr)
      return packet_argument_in(split.get(), found);
  }
  return Error{
      "BTF has no such function; it may be inlined, or in a module that is not loaded or has no BTF"};
}

std::optional<unsigned> KernelTypes::tracepoint_arity(const std::string& name) const {
  const btf_type* alias = find(types_.get(), "btf_trace_" + name, BTF_KIND_TYPEDEF);
  if (alias == nullptr) return std::nullopt;
  const btf_type* pointer = btf__type_by_id(types_.get(), alias->type);
  // The first parameter is the tracepoint's own.
  return btf_vlen(btf__type_by_id(types_.get(), pointer->type)) - 1;
}

uint32_t KernelTypes::struct_id(const std::string& name) const {
  return std::max(btf__find_by_name_kind(types_.get(), name.c_str(), BTF_KIND_STRUCT), 0);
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
