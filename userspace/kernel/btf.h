// What the kernel's type information says about it. Features are detected here, never by version.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/result.h"

struct btf;

namespace dnstrace {

class KernelTypes {
 public:
  // From `file`, or from the running kernel if that is empty.
  static Result<KernelTypes> load(const std::string& file);

  // How many arguments a function takes, if the kernel or that module describes it.
  std::optional<unsigned> function_arity(const std::string& name, const std::string& module) const;
  std::optional<unsigned> tracepoint_arity(const std::string& name) const;
  bool has_struct(const std::string& name) const;
  // By number, without the common prefix. Empty before Linux 5.17.
  std::map<uint32_t, std::string> drop_reasons() const;

 private:
  KernelTypes();

  std::unique_ptr<btf, void (*)(btf*)> types_;
};

}  // namespace dnstrace
