// Writes recordings, and plays them back.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>

#include "recording/recorder.h"
#include "replay/replay.h"
#include "samples.h"

namespace dnstrace {

struct Played {
  std::vector<Exchange> exchanges;
  Summary summary;
  std::string errors;
  std::string warnings;
};

class RecordingFixture : public testing::Test {
 protected:
  RecordingFixture() { std::filesystem::create_directory(folder); }
  ~RecordingFixture() override { std::filesystem::remove_all(folder); }

  std::unique_ptr<recording::Recorder> record(const recording::Header& header, Time start,
                                              uint64_t most_bytes = UINT64_MAX) {
    auto writer = recording::PartWriter::open(folder / header.node, most_bytes, header);
    return std::make_unique<recording::Recorder>(std::move(*writer), header.failures_only,
                                                 recording::Progress{start, header.wall_offset});
  }

  Played play(const std::vector<std::string>& names, bool all = true) const {
    std::vector<recording::Input> inputs;
    inputs.reserve(names.size());
    for (const std::string& name : names) inputs.push_back(*recording::Input::open(folder / name));
    const auto gathered = gather_runs(inputs);
    if (!gathered) return {.errors = gathered.error().message};
    Played played;
    const auto ignore = [](const auto&) {};
    const Replay::Output output{[&](const Exchange& each) { played.exchanges.push_back(each); }, ignore,
                                ignore, ignore, ignore};
    const ReplaySettings settings{.all = all};
    Replay replay(gathered->runs, settings, output);
    while (replay.step()) continue;
    played.summary = replay.summary();
    played.warnings = join(gathered->warnings, "\n") + join(replay.warnings(), "\n");
    for (const Error& error : replay.errors()) played.errors += error.message;
    return played;
  }

  const std::filesystem::path folder = testing::TempDir() + "dnstrace-" + std::to_string(getpid());
};

}  // namespace dnstrace
