// What the kernel's type information says about it. Features are detected here, never by version.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/file.h"

struct btf;

namespace dnstrace {

struct KernelFunction {
  unsigned arity = 0;
  uint32_t type_id = 0;
  std::string module;  // empty if it is in the kernel proper
};

// The kernel's handle on a module's type information.
Result<UniqueFd> open_module_types(const std::string& module);

class KernelTypes {
 public:
  // From `file`, or from the running kernel if that is empty.
  static Result<KernelTypes> load(const std::string& file);
  static Status are_present(const std::string& file);

  // If the kernel or that module describes it.
  std::optional<KernelFunction> function(const std::string& name, const std::string& module) const;
  // Which of its arguments is the first sk_buff, from 1. The loaded modules are searched too.
  Result<unsigned> packet_argument_of(const std::string& function) const;
  std::optional<unsigned> tracepoint_arity(const std::string& name) const;
  bool has_struct(const std::string& name) const { return struct_id(name) != 0; }
  // Zero if there is none.
  uint32_t struct_id(const std::string& name) const;
  // By number, without the common prefix. Empty before Linux 5.17.
  std::map<uint32_t, std::string> drop_reasons() const;

 private:
  KernelTypes();

  uint32_t find(const std::string& name, uint32_t kind) const;

  std::unique_ptr<btf, void (*)(btf*)> types_;
  // Each of libbpf's searches goes through all the types. This has the hashes of their names, by id.
  std::vector<uint32_t> name_hashes_;
};

}  // namespace dnstrace
