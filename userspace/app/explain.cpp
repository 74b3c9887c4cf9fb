#include "app/explain.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "analysis/causes/catalogue.h"
#include "base/lists.h"

namespace dnstrace {
namespace {

std::string first_sentence(std::string_view text) {
  const size_t end = text.find(". ");
  return std::string(text.substr(0, end == std::string_view::npos ? end : end + 1));
}

Error unknown_cause(const std::string& id) {
  std::vector<std::string> near;
  for (const CauseRule* rule : cause_catalogue()) {
    if (any_of(split(id, "-_ "),
               [&](std::string_view word) { return word.size() > 2 && contains(rule->id, word); }))
      near.emplace_back(rule->id);
  }
  return {
      fmt::format("'{}' is not a cause; {}", id,
                  near.empty() ? "'dnstrace explain' lists them" : "did you mean " + join(near, ", ") + "?")};
}

}  // namespace

Result<std::string> explain(const std::string& id, bool json) {
  std::vector<const CauseRule*> rules(cause_catalogue().begin(), cause_catalogue().end());
  std::erase_if(rules, [&](const CauseRule* rule) { return !id.empty() && rule->id != id; });
  if (rules.empty()) return unknown_cause(id);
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
