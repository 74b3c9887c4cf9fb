#include "output/check_table.h"

#include <fmt/core.h>

#include <span>

#include "base/lists.h"
#include "model/names.h"
#include "output/words.h"

namespace dnstrace {
namespace {

using CheckStatus = CheckResult::Status;
using Results = std::span<const CheckResult>;

constexpr size_t kCellWidth = 20;  // "udp FAIL  tcp FAIL", and a gap

// Cuts off the results at the front that are alike.
template <typename Alike>
Results take_run(Results& results, Alike alike) {
  const auto end = std::find_if(results.begin(), results.end(), [&](const CheckResult& each) {
    return !alike(results.front().check, each.check);
  });
  const Results run(results.begin(), end);
  results = Results(end, results.end());
  return run;
}

std::string row_title(const Check& check) {
  const std::string_view role = check.role == Check::Role::server    ? "server "
                                : check.role == Check::Role::backend ? "backend"
                                                                     : "probe  ";
  return fmt::format("  {} {}", role, server_name(check.target));
}

std::string cell(Results row, const std::string& subject, size_t width, bool colour) {
  std::string text;
  for (const CheckResult& result : row) {
    if (result.check.subject != subject) continue;
    const CheckStatus status = result.status();
    const std::string word = status == CheckStatus::passed    ? "ok  "
                             : status == CheckStatus::warning ? "warn"
                                                              : "FAIL";
    text += fmt::format("{} {}  ", name_of(result.check.protocol),
                        painted(colour,
                                status == CheckStatus::passed    ? kGreen
                                : status == CheckStatus::warning ? kYellow
                                                                 : kRed,
                                word));
    width -= std::min(width, kCellWidth / 2);
  }
  return text + std::string(width, ' ');
}

void end_line(std::string& text) {
  text.erase(text.find_last_not_of(' ') + 1);
  text += '\n';
}

}  // namespace

std::string check_table(const CheckReport& report, bool colour) {
  Results results = report.results;
  size_t indent = 0;
  for (const CheckResult& each : results)
    indent = std::max({indent, row_title(each.check).size() + 3, each.check.from.size() + 8});
  std::string text;
  while (!results.empty()) {
    Results section = take_run(results, [](const Check& first, const Check& other) {
      return first.from == other.from &&
             (first.role == Check::Role::probe) == (other.role == Check::Role::probe);
    });
    std::vector<std::string> subjects;
    for (const CheckResult& each : section) add_once(subjects, each.check.subject);
    const auto width_of = [](const std::string& subject) {
      return std::max(kCellWidth, printable(subject).size() + 2);
    };
    text += fmt::format("\n{:<{}}", printable("from " + section.front().check.from), indent);
    for (const std::string& subject : subjects)
      text += fmt::format("{:<{}}", printable(subject), width_of(subject));
    end_line(text);
    while (!section.empty()) {
      const Results row = take_run(section, [](const Check& first, const Check& other) {
        return first.target.endpoint == other.target.endpoint && first.role == other.role;
      });
      text += fmt::format("{:<{}}", row_title(row.front().check), indent);
      for (const std::string& subject : subjects) text += cell(row, subject, width_of(subject), colour);
      end_line(text);
    }
  }
  return text;
}

}  // namespace dnstrace
