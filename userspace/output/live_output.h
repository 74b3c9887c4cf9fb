// Prints a running trace.
#pragma once

#include "base/file.h"
#include "dnstrace/trace.h"
#include "output/text_printer.h"
#include "output/writer.h"

namespace dnstrace {

// --output-file, or standard output; or standard error, if a recording has that.
Result<UniqueFd> open_output(const TraceOptions& options);
TextPrinter::Settings text_settings(const TraceOptions& options, int fd);
// `error` is the errno of a write. A reader that has gone is no failure.
Status status_of_writing(int error);

class LiveOutput {
 public:
  LiveOutput(const TraceOptions& options, std::string node_name, UniqueFd output);

  void announce(const std::vector<std::string>& data_path, size_t pods,
                const std::vector<std::string>& blind_spots, bool stands_by);
  void print(const Exchange& exchange, bool is_far_behind);
  void print(const NodeChange& change) { writer_.offer(printer_->change(change)); }
  void print(const Recovery& recovery) { writer_.offer(printer_->recovery(recovery)); }
  void print(const Incident& incident) { writer_.offer(printer_->incident(incident)); }
  void tick(Time now, const Summary& so_far) { writer_.offer(printer_->tick(now, so_far)); }
  // Adds what it had to leave out to the blind spots.
  void conclude(Summary& summary);

  int fd() const { return fd_; }
  Writer& writer() { return writer_; }

 private:
  std::string node_name_;
  bool is_for_a_person_;
  bool folds_;
  bool shares_terminal_;
  int fd_;
  std::unique_ptr<Printer> printer_;
  Writer writer_;
  uint64_t unprinted_ = 0;
  uint64_t hurried_past_ = 0;
};

}  // namespace dnstrace
