// Recordings, which may come from anyone: a block, a file's framing, and a replay that joins nodes.
#include <zlib.h>

#include "printers.h"
#include "replay/replay.h"

namespace dnstrace::fuzz {
namespace {

struct Printing : recording::Visitor {
  Printers printers;
  Summary summary;

  void on_exchange(Exchange&& exchange, recording::Purpose /*purpose*/) override {
    summary.add(exchange);
    printers.print(exchange);
  }
  void on_change(NodeChange&& change) override { printers.print(change); }
  void on_recovery(Recovery&& recovery) override { printers.print(recovery); }
  void on_state(StateListing&& listing) override { printers.print(listing); }
  void on_progress(recording::Progress&& progress) override {
    for (const HealthyTotals& totals : progress.left_out) summary.add(totals);
  }
};

recording::Input input_holding(std::string_view bytes) {
  // Older parts are looked for beside the name.
  return {"/dev/null/input", std::make_shared<UniqueFd>(file_holding(bytes))};
}

void append_word(std::string& file, uint32_t word) {
  for (int shift = 0; shift < 32; shift += 8) file.push_back(static_cast<char>(word >> shift));
}

void block(std::string_view input) {
  Printing printing;
  if (recording::BlockDecoder().decode(input, printing)) printing.printers.print(printing.summary);
}

void file(std::string_view input) {
  auto reader = recording::Reader::open(input_holding(input));
  if (!reader) return require(contains(reader.error().message, "input"));
  recording::Visitor nobody;
  Result<bool> more = true;
  while (more && *more) more = reader->read_block(nobody);
  require(more || contains(more.error().message, "input"));
}

// The pieces are blocks, and an empty one begins the next file. No mutation would get a checksum right.
void replay(std::string_view input) {
  std::vector<std::string> files;
  for (const std::vector<uint8_t>& piece : pieces_of(input)) {
    if (files.empty() || piece.empty())
      append_word(files.emplace_back(recording::kMagic), recording::kVersion);
    if (piece.empty()) continue;
    append_word(files.back(), piece.size());
    append_word(files.back(), crc32_z(0, piece.data(), piece.size()));
    files.back().append(piece.begin(), piece.end());
  }
  constexpr size_t kMostFiles = 4;
  if (files.empty() || files.size() > kMostFiles) return;
  std::vector<recording::Input> inputs;
  inputs.reserve(files.size());
  for (const std::string& each : files) inputs.push_back(input_holding(each));
  const auto gathered = gather_runs(inputs);
  if (!gathered) return;
  Printers printers;
  const auto print = [&](const auto& each) { printers.print(each); };
  const Replay::Output output{print, print, print, print, [](Time) {}, print};
  const ReplaySettings settings{.all = true, .frames = true};
  Replay playing(gathered->runs, settings, output);
  while (playing.step()) continue;
  printers.print(playing.summary());
}

const Target kBlock("recording-block", 300, block);
const Target kFile("recording-file", 500, file);
const Target kReplay("replay", 100, replay);

}  // namespace
}  // namespace dnstrace::fuzz
