// Each packet at each device, for Wireshark, with its exchange's verdict as a comment.
#pragma once

#include "output/printer.h"

namespace dnstrace {

class PcapngPrinter final : public Printer {
 public:
  std::string exchange(const Exchange& exchange) override;
  std::string summary(const Summary& /*summary*/, Time /*now*/) override { return start(); }

 private:
  std::string start();

  bool started_ = false;
  std::map<std::pair<std::string, bool>, uint32_t> interfaces_;  // by name, and whether it has Ethernet
};

}  // namespace dnstrace
