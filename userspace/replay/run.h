// The files of one recording, read in order as one stream of results.
#pragma once

#include "recording/reader.h"

namespace dnstrace {

// What a run's records come to. Times are still on its node's own clock.
class RunListener {
 public:
  virtual ~RunListener() = default;
  // As in recording::Visitor.
  virtual bool samples() const { return false; }
  virtual bool wants_answered(uint16_t /*dns_id*/) const { return true; }
  virtual recording::Detail detail_for(const Exchange& /*healthy*/) const {
    return recording::Detail::result;
  }
  virtual void on_exchange(Exchange&& exchange, bool counts) = 0;
  virtual void on_progress(const recording::Progress& /*progress*/) {}
  virtual void on_inventory(const recording::Inventory& /*inventory*/) {}
  virtual void on_change(NodeChange&& /*change*/) {}
  virtual void on_recovery(Recovery&& /*recovery*/) {}
  virtual void on_state(StateListing&& /*listing*/) {}
  virtual void on_encrypted_drops(EncryptedDrops&& /*drops*/) {}
  // A part is missing between two others.
  virtual void on_missing_part() {}
};

struct Run {
  recording::Header header;
  std::string name;                            // its node's, made distinct from other nodes'
  std::map<uint32_t, recording::Input> parts;  // by number

  bool is_same_node_as(const Run& other) const { return name == other.name; }
};

struct Gathered {
  std::vector<Run> runs;
  std::vector<Error> unread;          // one for each file that could not be opened as a recording
  std::vector<std::string> warnings;  // one for each repeat
};

// Sorts files into runs, and adds the older parts that lie beside them. It fails if none is a recording.
Result<Gathered> gather_runs(const std::vector<recording::Input>& inputs);

bool is_recording(const std::string& path);

class RunReader final : recording::Visitor {
 public:
  // Both must outlive it.
  RunReader(const Run& run, RunListener& listener)
      : run_(run), listener_(listener), next_part_(run.parts.begin()) {}

  void read_block();
  bool has_ended() const { return ended_; }
  // One for each damaged part. All that came before the damage was passed on, and so were the later parts.
  const std::vector<Error>& errors() const { return errors_; }
  // Whether something is missing between two parts.
  bool has_hole() const { return has_hole_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Both are blank until there has been one.
  const recording::Progress& first_progress() const { return first_; }
  const recording::Progress& progress() const { return latest_; }
  const std::optional<recording::Ending>& ending() const { return ending_; }

 private:
  using OpenKey = std::tuple<Protocol, NetnsId, Endpoint, RecordId>;

  bool samples() const override { return listener_.samples(); }
  bool wants_answered(uint16_t dns_id) const override { return listener_.wants_answered(dns_id); }
  recording::Detail detail_for(const Exchange& healthy) const override {
    return listener_.detail_for(healthy);
  }
  void on_progress(recording::Progress&& progress) override;
  void on_inventory(recording::Inventory&& inventory) override { listener_.on_inventory(inventory); }
  void on_exchange(Exchange&& exchange, recording::Purpose purpose) override;
  void on_change(NodeChange&& change) override { listener_.on_change(std::move(change)); }
  void on_recovery(Recovery&& recovery) override { listener_.on_recovery(std::move(recovery)); }
  void on_state(StateListing&& listing) override { listener_.on_state(std::move(listing)); }
  void on_encrypted_drops(EncryptedDrops&& drops) override { listener_.on_encrypted_drops(std::move(drops)); }
  void on_ending(recording::Ending&& ending) override { ending_ = std::move(ending); }
  Exchange take_open(std::map<OpenKey, Exchange>::iterator entry);
  void open_next_part();
  void end();

  const Run& run_;
  RunListener& listener_;
  std::map<uint32_t, recording::Input>::const_iterator next_part_;
  std::optional<recording::Reader> reader_;
  std::map<OpenKey, Exchange> open_;
  size_t open_bytes_ = 0;
  recording::Progress first_;
  recording::Progress latest_;
  std::optional<recording::Ending> ending_;
  std::vector<Error> errors_;
  std::vector<std::string> warnings_;
  bool has_hole_ = false;
  bool ended_ = false;
};

}  // namespace dnstrace
