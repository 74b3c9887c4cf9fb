#include <cstdio>

#include "app/commands.h"
#include "app/stop_signals.h"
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
  switch (options->command) {
    case Options::Command::trace:
      return run_trace(*options);
    case Options::Command::check:
      return run_check(*options);
    case Options::Command::report:
      return run_report(*options);
    case Options::Command::pods:
      return run_pods(*options);
    case Options::Command::doctor:
      return run_doctor(*options);
    case Options::Command::idle:
      StopSignals().wait();
      break;
    case Options::Command::print:
      std::fputs(options->text_to_print.c_str(), stdout);
      break;
  }
  return kDone;
} catch (const std::exception& error) {
  // Catching it unwinds the stack, which takes the hooks out.
  std::fprintf(stderr, "dnstrace: %s\n", error.what());
  return dnstrace::kCannotTrace;
}
