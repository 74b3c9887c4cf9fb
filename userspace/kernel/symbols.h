// The kernel's symbol table.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace dnstrace {

class KernelSymbols {
 public:
  // Keeps every function's address, and looks for the names in `wanted`, of functions or of variables.
  static KernelSymbols read(const std::set<std::string_view>& wanted,
                            const std::string& path = "/proc/kallsyms");

  bool readable() const { return !functions_.empty(); }
  // False under kernel.kptr_restrict=2.
  bool has_addresses() const { return readable() && functions_.back().address != 0; }
  // These two know only the wanted names.
  bool has(std::string_view name) const { return found_.contains(name); }
  uint64_t address_of(std::string_view name) const;
  // Without the suffixes that compilers add, such as ".isra.0". Empty if unknown.
  std::string_view function_at(uint64_t address) const;

 private:
  struct Function {
    uint64_t address = 0;
    uint32_t name = 0;  // an offset in names_
  };

  std::vector<Function> functions_;
  std::string names_;
  std::map<std::string, uint64_t, std::less<>> found_;
};

// Whether nf_tables is loaded or built in.
bool has_nf_tables();
// The names of the modules that have finished loading.
std::set<std::string> loaded_modules();
std::set<std::string> parse_loaded_modules(std::string_view proc_modules);

}  // namespace dnstrace
