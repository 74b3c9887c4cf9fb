// Prints a line for each query and probe until standard input ends.
#include <dnstrace/trace.h>

#include <iostream>
#include <limits>
#include <thread>

int main() try {
  dnstrace::TraceOptions options;
  options.all = true;
  dnstrace::Trace trace(options, [](const dnstrace::TracedExchange& exchange) {
    std::cout << exchange.outcome << ' ' << exchange.name << ' ' << exchange.cause << std::endl;
  });
  std::cout << "tracing" << std::endl;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  for (const auto end = std::chrono::steady_clock::now(); !trace.has_settled(end);)
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const dnstrace::TraceTotals totals = trace.stop();
  std::cout << totals.failed << " of " << totals.exchanges << " failed\n";
  return 0;
} catch (const dnstrace::TraceError& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
