#include "app/help/explain.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "analysis/causes/catalogue.h"

namespace dnstrace {
namespace {

std::string first_sentence(std::string_view text) {
  const size_t end = text.find(". ");
  return std::string(text.substr(0, end == std::string_view::npos ? end : end + 1));
}

}  // namespace

Result<std::string> explain(const std::string& id, bool json) {
  std::vector<const CauseRule*> rules(cause_catalogue().begin(), cause_catalogue().end());
  if (!id.empty()) {
    const auto rule = cause_named(id);
    if (!rule) return rule.error();
    rules = {*rule};
  }
  std::sort(rules.begin(), rules.end(),
            [](const CauseRule* left, const CauseRule* right) { return left->id < right->id; });

  std::string text;
  for (const CauseRule* rule : rules) {
    if (json) {
      text += nlohmann::ordered_json{{"cause", rule->id},
                                     {"meaning", rule->meaning},
                                     {"names", rule->names},
                                     {"fix", rule->usual_fix}}
                  .dump() +
              '\n';
    } else if (id.empty()) {
      text += fmt::format("{:<22}{}\n", rule->id, first_sentence(rule->meaning));
    } else {
      text += fmt::format("{}\n\n{}\n\nThe verdict names {}.\n\nFix: {}\n", rule->id, rule->meaning,
                          rule->names, rule->usual_fix);
    }
  }
  return text;
}

}  // namespace dnstrace
