// `dnstrace export`: the image has no other program that could copy files out of a pod.
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "app/commands.h"
#include "app/results.h"
#include "recording/history_folder.h"
#include "replay/window.h"

namespace dnstrace {
namespace {

using recording::Input;

// As it is at one moment, since its tracer may be adding to it.
struct ExportedFile {
  Input input;
  off_t size = 0;
};

// The newest is always among them, since it shows that the node was watched.
Result<std::vector<ExportedFile>> files_to_export(const Options& options) {
  const auto paths = recording::files_at(options.recordings);
  if (!paths) return paths.error();
  std::vector<Input> inputs;
  for (const std::string& path : *paths) {
    auto input = Input::open(path);
    // The tracer may just have dropped the oldest.
    if (!input && input.error().code != ENOENT) return input.error();
    if (input) inputs.push_back(std::move(*input));
  }
  if (inputs.empty()) return system_error(paths->front(), ENOENT);
  const auto gathered = gather_runs(inputs);
  if (!gathered) return gathered.error();
  const auto window = window_of(options.given.since, "", gathered->runs);
  if (!window) return window.error();
  std::vector<ExportedFile> files;
  for (const Input& input : inputs) {
    struct stat status {};
    if (fstat(input.file->get(), &status) != 0) return system_error(input.name, errno);
    if (&input == &inputs.back() || Time(to_duration(status.st_mtim)) >= window->since)
      files.push_back({input, status.st_size});
  }
  return files;
}

}  // namespace

ExitStatus export_history(const Options& options) {
  if (isatty(STDOUT_FILENO) != 0) return fail({"recordings are not for a terminal"}, kBadUsage);
  const auto files = files_to_export(options);
  if (!files) return fail(files.error(), kBadUsage);
  std::vector<std::string> sizes;
  for (const ExportedFile& file : *files) sizes.push_back(std::to_string(file.size));
  if (!write_results(STDOUT_FILENO, join(sizes, " ") + '\n')) return kBadUsage;
  std::string chunk(64 << 10, '\0');
  for (const auto& [input, size] : *files) {
    for (off_t at = 0; at < size;) {
      const ssize_t count =
          pread(input.file->get(), chunk.data(), std::min(size - at, std::ssize(chunk)), at);
      if (count <= 0) return fail(system_error(input.name, count < 0 ? errno : EIO), kBadUsage);
      if (!write_results(STDOUT_FILENO, std::string_view(chunk).substr(0, count))) return kBadUsage;
      at += count;
    }
  }
  return kDone;
}

}  // namespace dnstrace
