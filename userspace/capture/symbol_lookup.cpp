#include "capture/symbol_lookup.h"

#include <bpf/bpf.h>
#include <dnstrace_symbols.skel.h>

#include "base/text.h"

namespace dnstrace {
namespace {

class SymbolLookup final : public KernelSymbols {
 public:
  // Every kernel has that symbol.
  bool readable() const override { return skeleton_ && has("_stext"); }
  bool has_addresses() const override { return true; }
  bool has(std::string_view name) const override { return address_of(name) != 0; }

  uint64_t address_of(std::string_view name) const override {
    auto& shared = *skeleton_->bss;
    shared.name[name.copy(shared.name, sizeof(shared.name) - 1)] = '\0';
    return run(skeleton_->progs.find_address) ? shared.address : 0;
  }

  std::string function_at(uint64_t address) const override {
    auto& shared = *skeleton_->bss;
    shared.address = address;
    if (!run(skeleton_->progs.find_name)) return {};
    // It is "NAME [MODULE]", or else the address again.
    const std::string_view text = bounded_string(shared.name, sizeof(shared.name));
    return std::string(text.starts_with("0x") ? "" : text.substr(0, text.find_first_of(". ")));
  }

 private:
  static bool run(const bpf_program* program) {
    bpf_test_run_opts options{.sz = sizeof(options)};
    return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0 &&
           static_cast<int32_t>(options.retval) >= 0;
  }

  std::unique_ptr<dnstrace_symbols, void (*)(dnstrace_symbols*)> skeleton_{dnstrace_symbols__open_and_load(),
                                                                           dnstrace_symbols__destroy};
};

}  // namespace

std::unique_ptr<KernelSymbols> start_symbol_lookup() {
  auto lookup = std::make_unique<SymbolLookup>();
  return lookup->readable() ? std::move(lookup) : nullptr;
}

}  // namespace dnstrace
