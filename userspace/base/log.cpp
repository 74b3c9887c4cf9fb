#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>
#include <mutex>
#include <set>

#include "base/text.h"

namespace dnstrace::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("dnstrace", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%n: %v");
    return made;
  }();
  return instance;
}

}  // namespace

void set_verbose(bool verbose) {
  logger().set_level(verbose ? spdlog::level::debug : spdlog::level::info);
}

void debug(std::string_view message) {
  if (!logger().should_log(spdlog::level::debug)) return;
  for (const std::string_view line : split(message, "\n")) logger().debug(printable(line));
}

void info(std::string_view message) {
  logger().info(printable(message));
}

void warn(std::string_view message) {
  logger().warn("warning: " + printable(message));
}

void warn_once(const std::string& message) {
  constexpr size_t kMostWarnings = 256;
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::lock_guard lock(mutex);
  if (given.size() < kMostWarnings && given.insert(message).second) warn(message);
}

void error(std::string_view message) {
  logger().error(printable(message));
}

}  // namespace dnstrace::log
