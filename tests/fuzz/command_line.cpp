// The command line, with a word on each line of the input.
#include "app/options.h"
#include "options/reader.h"
#include "target.h"

namespace dnstrace::fuzz {
namespace {

void command_line(std::string_view input) {
  // Some options open the file that they name, and a device might never end.
  if (contains(input, "/dev") || contains(input, "/proc")) return;
  std::vector<std::string> words;
  for (const std::string_view word : split(input, {"\n\0", 2})) words.emplace_back(word);
  const auto options = parse_options(words);
  if (!options) return require(!options.error().message.empty());
  const auto settings = settings_from(options->given);
  if (!settings) return require(!settings.error().message.empty());
  require(settings->verdicts.timeout > 0s && options->duration.value_or(1s) > 0s);
  require(settings->recording.most_bytes >= RecordingSettings::kLeastCap);
  for (const IgnoredCause& ignored : settings->selection.ignored)
    require(!ignored.cause.empty() && !contains(ignored.pod_namespace, ","));
}

const Target kCommandLine("command-line", 1000, command_line);

}  // namespace
}  // namespace dnstrace::fuzz
