#include "app/help/explain.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "dataplane/data_plane.h"
#include "diagnose/catalogue.h"

namespace dnstrace {
namespace {

std::string first_sentence(std::string_view text) {
  const size_t end = text.find(". ");
  return std::string(text.substr(0, end == std::string_view::npos ? end : end + 1));
}

}  // namespace

Result<std::string> explain(const std::string& id, bool json) {
  std::vector<const Cause*> causes;
  for (const Cause& each : cause_catalogue()) causes.push_back(&each);
  if (!id.empty()) {
    const auto cause = cause_named(id);
    if (!cause) return cause.error();
    causes = {*cause};
  }
  std::sort(causes.begin(), causes.end(),
            [](const Cause* left, const Cause* right) { return left->id < right->id; });

  std::string text;
  for (const Cause* cause : causes) {
    const std::string meaning = std::string(cause->meaning) + notes_on(cause->id);
    if (json) {
      text +=
          nlohmann::ordered_json{
              {"cause", cause->id}, {"meaning", meaning}, {"names", cause->names}, {"fix", cause->usual_fix}}
              .dump() +
          '\n';
    } else if (id.empty()) {
      text += fmt::format("{:<21}  {}\n", cause->id, first_sentence(cause->meaning));
    } else {
      text += fmt::format("{}\n\n{}\n\nThe verdict names {}.\n\nFix: {}\n", cause->id, meaning, cause->names,
                          cause->usual_fix);
    }
  }
  return text;
}

}  // namespace dnstrace
