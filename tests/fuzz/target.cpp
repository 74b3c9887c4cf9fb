// libFuzzer's entry points. DNSTRACE_FUZZ names the target to run; without it they are listed, with their
// runs.
#include "target.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstring>
#include <map>

// The linker marks the ends of the coverage counters.
extern uint8_t coverage_begin[] __asm__("__start___sancov_cntrs");
extern uint8_t coverage_end[] __asm__("__stop___sancov_cntrs");

namespace dnstrace::fuzz {
namespace {

std::map<std::string_view, std::pair<int, Target::Function>>& targets() {
  static std::map<std::string_view, std::pair<int, Target::Function>> all;
  return all;
}

Target::Function selected_target() {
  const char* wanted = std::getenv("DNSTRACE_FUZZ");
  if (wanted != nullptr && targets().contains(wanted)) return targets()[wanted].second;
  for (const auto& [name, target] : targets()) fmt::print("{} {}\n", name, target.first);
  std::fflush(stdout);
  std::_Exit(wanted == nullptr ? 0 : 2);
}

// Coverage varies a little with addresses, and would lead two runs from one -seed to different inputs. With
// DNSTRACE_FUZZ_SEEDS=N, libFuzzer sees something new in the N seeds alone, and so mutates only those.
void hide_coverage() {
  static const char* const kSeeds = std::getenv("DNSTRACE_FUZZ_SEEDS");
  if (kSeeds == nullptr) return;
  // It tries an empty input first.
  static size_t left = parse_number<uint16_t>(kSeeds).value_or(0) + 1;
  std::memset(coverage_begin, 0,
              reinterpret_cast<uintptr_t>(coverage_end) - reinterpret_cast<uintptr_t>(coverage_begin));
  if (left > 0) coverage_begin[--left] = 1;
}

}  // namespace

Target::Target(std::string_view name, int runs, Function function) {
  targets()[name] = {runs, function};
}

std::vector<std::vector<uint8_t>> pieces_of(std::string_view input) {
  // Unlike a length, a separator survives a mutation that inserts or deletes.
  constexpr std::string_view kSeparator = "<cut>";
  std::vector<std::vector<uint8_t>> pieces;
  while (!input.empty()) {
    const std::string_view piece = take(input, input.find(kSeparator));
    pieces.emplace_back(piece.begin(), piece.end());
    take(input, kSeparator.size());
  }
  return pieces;
}

UniqueFd file_holding(std::string_view bytes) {
  UniqueFd file(memfd_create("input", MFD_CLOEXEC));
  require(file && write_all(file.get(), bytes) == 0);
  return file;
}

}  // namespace dnstrace::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto kTarget = dnstrace::fuzz::selected_target();
  kTarget({reinterpret_cast<const char*>(data), size});
  dnstrace::fuzz::hide_coverage();
  return 0;
}
