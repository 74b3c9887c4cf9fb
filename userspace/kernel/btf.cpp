#include "kernel/btf.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace dnstrace {
namespace {

const std::string kKernelFolder = "/sys/kernel/btf/";

std::string types_path_of(const std::string& file) {
  return file.empty() ? kKernelFolder + "vmlinux" : file;
}

using OwnTypes = std::unique_ptr<btf, void (*)(btf*)>;

uint32_t hash_of(std::string_view name) {
  return static_cast<uint32_t>(std::hash<std::string_view>()(name));
}

bool is_named(const btf* types, uint32_t id, std::string_view name, uint32_t kind) {
  const btf_type* type = btf__type_by_id(types, id);
  return btf_kind(type) == kind && name == btf__name_by_offset(types, type->name_off);
}

// Null if the module has none.
OwnTypes types_of_module(const std::string& module, btf* kernel) {
  const std::string path = kKernelFolder + module;
  const bool is_there = !module.empty() && access(path.c_str(), R_OK) == 0;
  return {is_there ? btf__parse_raw_split(path.c_str(), kernel) : nullptr, btf__free};
}

// Zero if the module does not describe it.
uint32_t function_of_module(const OwnTypes& module, const std::string& name) {
  if (!module) return 0;
  for (uint32_t id = btf__type_cnt(btf__base_btf(module.get())); id < btf__type_cnt(module.get()); id++) {
    if (is_named(module.get(), id, name, BTF_KIND_FUNC)) return id;
  }
  return 0;
}

unsigned arity_of(const btf* types, uint32_t function) {
  return btf_vlen(btf__type_by_id(types, btf__type_by_id(types, function)->type));
}

Result<unsigned> packet_argument_in(const btf* types, uint32_t function) {
  const auto bare = [&](uint32_t id) { return btf__type_by_id(types, btf__resolve_type(types, id)); };
  const btf_type* prototype = btf__type_by_id(types, btf__type_by_id(types, function)->type);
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
  for (uint32_t id = 0; loaded.types_ && id < btf__type_cnt(loaded.types_.get()); id++) {
    const uint32_t name = btf__type_by_id(loaded.types_.get(), id)->name_off;
    const char* text = name != 0 ? btf__name_by_offset(loaded.types_.get(), name) : nullptr;
    loaded.name_hashes_.push_back(text != nullptr ? hash_of(text) : 0);
  }
  if (!loaded.has_struct("sk_buff")) return Error{path + " does not hold a kernel's BTF"};
  return loaded;
}

// Zero if there is none.
uint32_t KernelTypes::find(const std::string& name, uint32_t kind) const {
  const uint32_t hash = hash_of(name);
  const auto end = name_hashes_.end();
  for (auto at = name_hashes_.begin(); (at = std::find(at, end, hash)) != end; ++at) {
    const auto id = static_cast<uint32_t>(at - name_hashes_.begin());
    if (is_named(types_.get(), id, name, kind)) return id;
  }
  return 0;
}

std::optional<KernelFunction> KernelTypes::function(const std::string& name,
                                                    const std::string& module) const {
  if (const uint32_t id = find(name, BTF_KIND_FUNC)) return KernelFunction{arity_of(types_.get(), id), id};
  const OwnTypes own = types_of_module(module, types_.get());
  if (const uint32_t id = function_of_module(own, name))
    return KernelFunction{arity_of(own.get(), id), id, module};
  return std::nullopt;
}

Result<unsigned> KernelTypes::packet_argument_of(const std::string& function) const {
  if (const uint32_t id = find(function, BTF_KIND_FUNC)) return packet_argument_in(types_.get(), id);
  for (const std::string& module : list_folder(kKernelFolder)) {
    if (module == "vmlinux") continue;
    const OwnTypes own = types_of_module(module, types_.get());
    if (const uint32_t id = function_of_module(own, function)) return packet_argument_in(own.get(), id);
  }
  return Error{
      "BTF has no such function; it may be inlined, or in a module that is not loaded or has no BTF"};
}

std::optional<unsigned> KernelTypes::tracepoint_arity(const std::string& name) const {
  const uint32_t alias = find("btf_trace_" + name, BTF_KIND_TYPEDEF);
  if (alias == 0) return std::nullopt;
  // It names a pointer to a function, whose first parameter is the tracepoint's own.
  return arity_of(types_.get(), btf__type_by_id(types_.get(), alias)->type) - 1;
}

uint32_t KernelTypes::struct_id(const std::string& name) const {
  return find(name, BTF_KIND_STRUCT);
}

std::map<uint32_t, std::string> KernelTypes::drop_reasons() const {
  constexpr std::string_view kPrefix = "SKB_DROP_REASON_";
  std::map<uint32_t, std::string> reasons;
  const uint32_t id = find("skb_drop_reason", BTF_KIND_ENUM);
  if (id == 0) return reasons;
  const btf_type* type = btf__type_by_id(types_.get(), id);
  for (unsigned i = 0; i < btf_vlen(type); i++) {
    const auto& value = btf_enum(type)[i];
    std::string_view name = btf__name_by_offset(types_.get(), value.name_off);
    if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
    reasons.emplace(value.val, name);
  }
  return reasons;
}

}  // namespace dnstrace
