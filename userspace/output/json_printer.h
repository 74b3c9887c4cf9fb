// One JSON object a line. The fields are a contract: see docs/reference.md.
#pragma once

#include "model/check.h"
#include "model/pod.h"
#include "model/resolv_conf.h"
#include "output/folds.h"
#include "output/printer.h"

namespace dnstrace {

class JsonPrinter final : public Printer {
 public:
  struct Settings {
    std::string node;
    bool all_hops = false;  // give the hops of healthy exchanges too
    Duration (*wall_offset)() = wall_clock_offset;
    bool folds = false;  // give the repeats of a failure as counts
  };

  explicit JsonPrinter(Settings settings) : settings_(std::move(settings)) {}

  std::string exchange(const Exchange& exchange) override;
  std::string change(const NodeChange& change) override;
  std::string recovery(const Recovery& recovery) override;
  std::string incident(const Incident& incident) override;
  std::string state(const StateListing& listing) override;
  std::string tick(Time now, const Summary& so_far) override;
  std::string summary(const Summary& summary, Time now) override;
  // With `all`, the exchanges of checks that passed too.
  std::string check_report(const CheckReport& report, bool all);
  std::string pod(const LocalPod& pod, const ResolvConf& resolver, const std::string& netns_path, Time now);

 private:
  std::string exchange_line(const Exchange& exchange) const;
  std::string repeat_lines(const std::vector<Folds::Repeats>& due) const;

  Settings settings_;
  Folds folds_;
};

}  // namespace dnstrace
