#include "replay/run.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "recording/outline.h"
#include "relate/first_tries.h"

namespace dnstrace {
namespace {

using recording::Header;
using recording::Input;

constexpr size_t kMostRuns = 250;
// More than a tracer can have open.
constexpr size_t kMostOpenBytes = 256 << 20;

Result<Header> header_of(const Input& input) {
  const auto reader = recording::Reader::open(input);
  if (!reader) return reader.error();
  return reader->header();
}

std::optional<std::pair<Input, Header>> recording_at(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const auto input = Input::open(path);
  const auto header = input ? header_of(*input) : input.error();
  if (!header) return std::nullopt;
  return std::pair(*input, *header);
}

// Orders the copies of one part: by the blocks that can be read, and then by ending as it should.
std::tuple<uint64_t, bool, bool> wholeness_of(const Input& input) {
  auto reader = recording::Reader::open(input);
  recording::Visitor unseen;
  for (uint64_t blocks = 0; reader; blocks++) {
    if (const Result<bool> more = reader->read_block(unseen); !more || !*more)
      return {blocks, static_cast<bool>(more), !reader->was_cut_off()};
  }
  return {0, false, false};
}

// Of two copies of a part, it keeps the better, and says which it passed over.
std::optional<std::string> add_part(Run& run, uint32_t number, Input input) {
  const auto [entry, added] = run.parts.emplace(number, input);
  if (added) return std::nullopt;
  Input& kept = entry->second;
  if (kept.name != input.name && wholeness_of(input) > wholeness_of(kept)) std::swap(kept, input);
  return fmt::format("{} repeats {}, and is passed over", input.name, kept.name);
}

void add_older_parts(const Input& newest, Run& run) {
  for (unsigned age = 1; age < recording::kMostParts; age++) {
    const auto found = recording_at(recording::path_of_part(newest.name, age));
    if (found && found->second.run == run.header.run) add_part(run, found->second.part, found->first);
  }
}

// Tracers in one kernel, or machines made from one image, share a host name.
void name_nodes(std::vector<Run>& runs) {
  for (Run& run : runs) {
    const Header& own = run.header;
    const auto has_namesake = [&](std::string Header::*field) {
      return any_of(runs, [&](const Run& other) {
        return other.header.node == own.node && other.header.*field != own.*field;
      });
    };
    run.name = own.node;
    if (has_namesake(&Header::netns) && !own.netns.empty()) {
      const bool is_named = contains(own.netns, "/netns/");
      run.name += "/" + own.netns.substr(is_named ? own.netns.rfind('/') + 1 : 0);
    } else if (has_namesake(&Header::boot) && !own.is_history) {
      run.name += "/" + own.boot.substr(0, own.boot.find('-'));
    }
  }
}

}  // namespace

Result<Gathered> gather_runs(const std::vector<Input>& inputs) {
  Gathered all;
  std::vector<Run>& runs = all.runs;
  std::vector<std::pair<const Input*, size_t>> run_of_input;
  for (const Input& input : inputs) {
    const auto header = header_of(input);
    if (!header) {
      all.unread.push_back(header.error());
      continue;
    }
    auto run = std::find_if(runs.begin(), runs.end(),
                            [&](const Run& each) { return each.header.run == header->run; });
    if (run == runs.end()) run = runs.insert(run, Run{*header});
    if (auto warning = add_part(*run, header->part, input)) all.warnings.push_back(std::move(*warning));
    run_of_input.emplace_back(&input, run - runs.begin());
  }
  if (runs.empty() && !all.unread.empty()) return all.unread.front();
  if (runs.size() > kMostRuns)
    return Error{fmt::format("at most {} recordings can be read at once", kMostRuns)};
  for (const auto& [input, run] : run_of_input) add_older_parts(*input, runs[run]);
  name_nodes(runs);
  return all;
}

bool is_recording(const std::string& path) {
  return recording_at(path).has_value();
}

void RunReader::open_next_part() {
  const auto& [number, input] = *next_part_;
  if (next_part_ != run_.parts.begin() &&
      (!reader_ || number != reader_->header().part + 1 || reader_->was_cut_off())) {
    warnings_.push_back(fmt::format("some of the recording is missing before {}", input.name));
    has_hole_ = true;
    listener_.on_missing_part();
  }
  ++next_part_;
  reader_.reset();
  auto reader = recording::Reader::open(input);
  if (reader) {
    reader_ = std::move(*reader);
  } else {
    errors_.push_back(reader.error());
  }
}

void RunReader::read_block() {
  const Result<bool> more = reader_ ? reader_->read_block(*this) : false;
  if (more && *more) return;
  if (!more) {
    errors_.push_back(more.error());
    reader_.reset();
  }
  next_part_ == run_.parts.end() ? end() : open_next_part();
}

void RunReader::end() {
  ended_ = true;
  if (reader_ && reader_->was_cut_off() && !ending_ && !run_.header.is_history) {
    warnings_.push_back(
        fmt::format("{} ends abruptly after {}: its tracer was killed or still runs, the disk was full, or "
                    "the copy is not whole",
                    run_.parts.rbegin()->second.name, format_duration(latest_.now - first_.now)));
  }
  std::multimap<Time, Exchange*> in_order;
  for (auto& [key, exchange] : open_) in_order.emplace(exchange.start, &exchange);
  for (const auto& [start, exchange] : in_order)
    listener_.on_exchange(std::move(*exchange), !ending_ && exchange->outcome != Outcome::answered);
  open_.clear();
}

void RunReader::on_progress(recording::Progress&& progress) {
  if (first_.now == Time()) first_ = progress;
  // A connection that opened and then asked nothing is no exchange, but it shows that its SYN came.
  const Time oldest = progress.now - run_.header.timeout - run_.header.timeout - 1s;
  const bool is_new_second =
      floor<std::chrono::seconds>(progress.now) != floor<std::chrono::seconds>(latest_.now);
  for (auto entry = open_.begin(); is_new_second && entry != open_.end();) {
    const auto own = entry++;
    // A failure on standby waits for a retry too.
    if (own->second.start < oldest - (own->second.failed() ? FirstTries::kRetryWithin : 0s))
      listener_.on_exchange(take_open(own), false);
  }
  latest_ = std::move(progress);
  listener_.on_progress(latest_);
}

void RunReader::on_exchange(Exchange&& exchange, recording::Purpose purpose) {
  const auto key = [&](RecordId id) {
    return OpenKey(exchange.protocol, exchange.client.netns, exchange.client.endpoint, id);
  };
  // A connection has no id while it opens.
  for (const RecordId id : {RecordId{0}, exchange.id}) {
    if (const auto own = open_.empty() ? open_.end() : open_.find(key(id)); own != open_.end())
      take_open(own);
  }
  if (purpose != recording::Purpose::open) {
    listener_.on_exchange(std::move(exchange), purpose != recording::Purpose::clock_only);
    return;
  }
  open_bytes_ += recording::size_of(exchange);
  if (open_bytes_ > kMostOpenBytes) throw std::runtime_error("too many exchanges are open at once");
  const OpenKey own = key(exchange.id);
  open_.emplace(own, std::move(exchange));
}

Exchange RunReader::take_open(std::map<OpenKey, Exchange>::iterator entry) {
  open_bytes_ -= recording::size_of(entry->second);
  return std::move(open_.extract(entry).mapped());
}

}  // namespace dnstrace
