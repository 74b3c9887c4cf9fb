#include "kernel/symbols.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/file.h"
#include "base/text.h"

namespace dnstrace {

SymbolTable::SymbolTable(const std::set<std::string_view>& wanted, const std::string& path) {
  std::ifstream file(path);
  // Each line is "ADDRESS TYPE NAME", and for a module a tab and "[MODULE]".
  for (std::string text; std::getline(file, text);) {
    const std::string_view line = text;
    const size_t space = line.find(' ');
    if (space == std::string_view::npos || line.size() < space + 4) continue;
    const char type = line[space + 1];
    const std::string_view name = line.substr(space + 3, line.find('\t') - (space + 3));
    if (name.starts_with("__pfx_")) continue;
    const uint64_t address = parse_number<uint64_t>(line.substr(0, space), 16).value_or(0);
    if (wanted.contains(name)) found_.emplace(name, address);
    if (type != 't' && type != 'T' && type != 'W') continue;
    functions_.push_back({address, static_cast<uint32_t>(names_.size())});
    names_.append(name.substr(0, name.find('.'))).push_back('\0');
  }

  // The kernel's own come sorted, and only the modules' do not.
  const auto by_address = [](const Function& left, const Function& right) {
    return left.address < right.address;
  };
  const auto unsorted = std::is_sorted_until(functions_.begin(), functions_.end(), by_address);
  std::sort(unsorted, functions_.end(), by_address);
  std::inplace_merge(functions_.begin(), unsorted, functions_.end(), by_address);
  functions_.shrink_to_fit();
  names_.shrink_to_fit();
}

uint64_t SymbolTable::address_of(std::string_view name) const {
  const auto found = found_.find(name);
  return found == found_.end() ? 0 : found->second;
}

std::string SymbolTable::function_at(uint64_t address) const {
  // Past this, the address is in code that was loaded after the table was read.
  constexpr uint64_t kLargestFunction = 65536;
  const auto after =
      std::upper_bound(functions_.begin(), functions_.end(), address,
                       [](uint64_t value, const Function& function) { return value < function.address; });
  if (after == functions_.begin() || address - std::prev(after)->address > kLargestFunction) return {};
  return names_.c_str() + std::prev(after)->name;
}

bool has_nf_tables() {
  if (access("/sys/module/nf_tables", F_OK) == 0) return true;
  // Built in, it has no folder there.
  static const bool built_in = SymbolTable({"nft_do_chain"}).has("nft_do_chain");
  return built_in;
}

std::set<std::string> loaded_modules() {
  const auto text = read_file("/proc/modules");
  return text ? parse_loaded_modules(*text) : std::set<std::string>();
}

std::string uevent_count() {
  const auto text = read_file("/sys/kernel/uevent_seqnum");
  return text ? *text : std::string();
}

std::set<std::string> parse_loaded_modules(std::string_view proc_modules) {
  std::set<std::string> names;
  for (const std::string_view line : split(proc_modules, "\n")) {
    if (line.find(" Live ") != std::string_view::npos) names.emplace(line.substr(0, line.find(' ')));
  }
  return names;
}

}  // namespace dnstrace
