#include <unistd.h>

#include <cstdio>

#include "app/commands.h"
#include "app/stop_signals.h"
#include "base/log.h"
#include "capture/bpf_object.h"
#include "options/reader.h"
#include "output/live_output.h"
#include "output/wrap.h"

int main(int argc, char** argv) try {
  using namespace dnstrace;
  route_libbpf_messages();
  const auto options = parse_options({argv + 1, argv + argc});
  if (!options) {
    log::error(options.error().message);
    return kBadUsage;
  }
  log::set_verbose(options->verbose);

  const auto with_settings = [&](auto run) {
    const auto settings = settings_from(options->given);
    return settings ? run(*options, *settings) : fail(settings.error(), kBadUsage);
  };
  switch (options->command) {
    case Options::Command::trace:
      return run_trace(*options);
    case Options::Command::check:
      return print_check(*options);
    case Options::Command::report:
      return print_report(*options);
    case Options::Command::top:
      return with_settings(run_top);
    case Options::Command::pods:
      return with_settings(run_pods);
    case Options::Command::doctor:
      return with_settings(run_doctor);
    case Options::Command::export_history:
      return export_history(*options);
    case Options::Command::idle:
      StopSignals().wait();
      break;
    case Options::Command::help:
      std::fputs(wrapped_table(options->text_to_print, text_settings({}, STDOUT_FILENO).width).c_str(),
                 stdout);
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
