// JUnit XML, which CI systems show as test results.
#pragma once

#include "model/check.h"
#include "output/text_printer.h"

namespace dnstrace {

// A case for each incident, and then for each check. A warning is a skipped case.
std::string check_junit(const CheckReport& report, TextPrinter::Settings settings);

// For a recording: a test for each incident, and one for each backend that answered everything.
class JunitPrinter final : public Printer {
 public:
  JunitPrinter(std::string node, const TextPrinter::Settings& settings)
      : node_(std::move(node)), text_(settings) {}

  std::string exchange(const Exchange& /*exchange*/) override { return {}; }
  std::string summary(const Summary& summary, Time now) override;

 private:
  std::string node_;
  TextPrinter text_;
};

}  // namespace dnstrace
