// Whatever a target makes of its input must be fit for every printer.
#pragma once

#include "output/html/html_printer.h"
#include "output/json_printer.h"
#include "output/junit.h"
#include "output/pcapng_printer.h"
#include "target.h"

namespace dnstrace::fuzz {

class Printers {
 public:
  void print(const Exchange& exchange) {
    PcapngPrinter().exchange(exchange);
    for (Printer* printer : all_) require_harmless(printer->exchange(exchange));
  }
  void print(const NodeChange& change) {
    for (Printer* printer : all_) require_harmless(printer->change(change));
  }
  void print(const Recovery& recovery) {
    for (Printer* printer : all_) require_harmless(printer->recovery(recovery));
  }
  void print(const Incident& incident) {
    for (Printer* printer : all_) require_harmless(printer->incident(incident));
  }
  void print(const StateListing& listing) {
    for (Printer* printer : all_) require_harmless(printer->state(listing));
  }
  void print(const Summary& summary) {
    for (Printer* printer : all_) require_harmless(printer->summary(summary, Time(1h)));
  }

 private:
  // An input must do the same whenever it is run.
  static Duration wall_offset() { return 1798000000s; }

  TextPrinter text_{{.all_hops = true, .wall_offset = wall_offset, .width = 60, .dates = true}};
  JsonPrinter json_{{"node", true, wall_offset}};
  HtmlPrinter html_{"node"};
  JunitPrinter junit_{"node", {}};
  std::array<Printer*, 4> all_{&text_, &json_, &html_, &junit_};
};

}  // namespace dnstrace::fuzz
