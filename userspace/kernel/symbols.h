// The kernel's symbols.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace dnstrace {

class KernelSymbols {
 public:
  virtual ~KernelSymbols() = default;

  virtual bool readable() const = 0;
  // False under kernel.kptr_restrict=2.
  virtual bool has_addresses() const = 0;
  virtual bool has(std::string_view name) const = 0;
  virtual uint64_t address_of(std::string_view name) const = 0;
  // Without the suffixes that compilers add, such as ".isra.0". Empty if unknown.
  virtual std::string function_at(uint64_t address) const = 0;
};

// A copy of /proc/kallsyms.
class SymbolTable final : public KernelSymbols {
 public:
  SymbolTable() = default;
  // Keeps every function's address. By name it knows only those in `wanted`, of functions or of variables.
  explicit SymbolTable(const std::set<std::string_view>& wanted, const std::string& path = "/proc/kallsyms");

  bool readable() const override { return !functions_.empty(); }
  bool has_addresses() const override { return readable() && functions_.back().address != 0; }
  bool has(std::string_view name) const override { return found_.contains(name); }
  uint64_t address_of(std::string_view name) const override;
  std::string function_at(uint64_t address) const override;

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
// It changes when a module or a device comes or goes, and costs far less to read. Empty if it is unknown.
std::string uevent_count();
std::set<std::string> parse_loaded_modules(std::string_view proc_modules);

}  // namespace dnstrace
