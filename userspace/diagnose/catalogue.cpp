#include "diagnose/catalogue.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/evidence/background.h"

namespace dnstrace {

// The build writes it from the names of the files.
std::vector<Cause> listed_causes();

namespace {

std::optional<Finding> first_fit(const Case& facts, bool for_symptom) {
  for (const Cause& cause : cause_catalogue()) {
    if (cause.test == nullptr || (for_symptom && cause.keeps_symptom) ||
        (!facts.visibility.traced && !cause.judges_untraced) ||
        (facts.visibility.on_standby && !cause.judges_standby))
      continue;
    if (std::optional<Finding> finding = cause.test(facts)) {
      finding->cause = cause.id;
      return finding;
    }
  }
  return std::nullopt;
}

}  // namespace

const std::vector<Cause>& cause_catalogue() {
  static const std::vector<Cause> kCauses = [] {
    std::vector<Cause> causes = listed_causes();
    std::stable_sort(causes.begin(), causes.end(),
                     [](const Cause& left, const Cause& right) { return left.rank < right.rank; });
    return causes;
  }();
  return kCauses;
}

std::optional<Finding> find_cause(const Case& facts) {
  // Most exchanges are well, and no cause needs to look at those.
  const Journey& journey = facts.journey;
  const bool quick = journey.answered_at && (*journey.answered_at - journey.start <= facts.settings.slow ||
                                             journey.kind == Kind::connection);
  if (facts.outcome == Outcome::answered && quick && !journey.name_must_exist &&
      !facts.server_reported_error() && !facts.reply_has_wrong_source())
    return std::nullopt;

  std::optional<Finding> finding = first_fit(facts, false);
  if (!finding) return std::nullopt;
  if (cause_with_id(finding->cause).keeps_symptom) {
    const std::optional<Finding> older = first_fit(facts, true);
    // What was no failure stays none.
    if (!older) return std::nullopt;
    finding->symptom = older->symptom.empty() ? older->cause : older->symptom;
  }
  if (journey.kind == Kind::dns && !facts.service().doubt.empty())
    finding->explanation += "; the network plugin's Services are not known, since " + facts.service().doubt;
  if (facts.visibility.traced && !facts.visibility.on_standby) add_background(facts, finding->evidence);
  return finding;
}

const Cause& cause_with_id(std::string_view id) {
  static const Cause kUnknown;
  const Cause* found = first_of(cause_catalogue(), [&](const Cause& cause) { return cause.id == id; });
  return found != nullptr ? *found : kUnknown;
}

Result<const Cause*> cause_named(const std::string& id) {
  std::string spelled = lower_case(trimmed(id));
  std::replace(spelled.begin(), spelled.end(), '_', '-');
  std::vector<std::string> near;
  for (const Cause& cause : cause_catalogue()) {
    if (cause.id == spelled) return &cause;
    if (any_of(split(spelled, "-_ "),
               [&](std::string_view word) { return word.size() > 2 && contains(cause.id, word); }))
      near.emplace_back(cause.id);
  }
  return Error{
      fmt::format("'{}' is not a cause; {}", id,
                  near.empty() ? "'dnstrace explain' lists them" : "did you mean " + join(near, ", ") + "?")};
}

}  // namespace dnstrace
