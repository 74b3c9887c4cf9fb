#include <cstdio>

#include "app/commands.h"
#include "base/log.h"
#include "capture/bpf_object.h"

int main(int argc, char** argv) try {
  using namespace dnstrace;
  route_libbpf_messages();
  const auto options = parse_options({argv + 1, argv + argc});
  if (!options) {
    log::error(options.error().message);
    return kBadUsage;
  }
  log::set_verbose(options->verbose);
  if (options->command == Options::Command::print) {
    std::fputs(options->text_to_print.c_str(), stdout);
    return kDone;
  }
  return options->command == Options::Command::doctor ? run_doctor(*options) : run_trace(*options);
} catch (const std::exception& error) {
  // Catching it unwinds the stack, which takes the hooks out.
  std::fprintf(stderr, "dnstrace: %s\n", error.what());
  return dnstrace::kCannotTrace;
}
