#include "output/incident_words.h"

#include <fmt/core.h>

#include "model/names.h"
#include "output/path_text.h"
#include "output/words.h"
#include "output/wrap.h"

namespace dnstrace {
namespace {

constexpr size_t kMostNamed = 4;
constexpr size_t kMostChangesNamed = 3;

std::string clients_of(const Incident& incident) {
  std::vector<std::string> names;
  for (const Party& client : incident.clients) add_once(names, short_name(client));
  if (names.size() > kMostNamed + 1 || incident.more_clients) {
    const size_t more = incident.clients.size() - std::min(names.size(), kMostNamed);
    names.resize(std::min(names.size(), kMostNamed));
    names.push_back(fmt::format("{}{} more", incident.more_clients ? "over " : "", more));
  }
  return listed_with_and(std::move(names));
}

std::string victims_of(const Incident& incident) {
  std::vector<std::string> parts;
  if (!incident.transports.empty()) {
    std::vector<std::string> ways;
    if (incident.hurts_direct_queries) ways.emplace_back("directly");
    if (!incident.services.empty()) ways.push_back("through " + join(incident.services, ", "));
    parts.push_back(fmt::format("{}{}",
                                incident.transports.size() > 1            ? "UDP and TCP"
                                : incident.transports[0] == Protocol::udp ? "UDP"
                                                                          : "TCP",
                                ways.empty() ? "" : ", " + listed_with_and(std::move(ways))));
  }
  if (!incident.probed.empty()) parts.push_back("probes of " + listed_with_and(incident.probed));
  const std::string nodes = incident.nodes.size() > 1 ? ", on " + listed_with_and(incident.nodes) : "";
  return clients_of(incident) + printable(nodes + ": " + join(parts, "; "));
}

std::string symptoms_of(const Incident& incident) {
  std::vector<std::string> others;
  for (const auto& [cause, count] : incident.symptoms) {
    if (cause != incident.root.cause()) others.push_back(fmt::format("{} ({})", cause, with_commas(count)));
  }
  return printable(join(others, ", "));
}

// The latest are the likeliest.
std::string changes_in_brief(const std::vector<NodeChange>& changes) {
  std::vector<std::string> words;
  for (size_t i = changes.size() - std::min(changes.size(), kMostChangesNamed); i < changes.size(); i++)
    words.push_back(words_of(changes[i]) +
                    (changes[i].node.empty() ? "" : " on " + printable(changes[i].node)));
  return join(words, "; ");
}

std::string fix_of(const Incident& incident) {
  const std::string& fix = incident.finding().fix;
  const Address& own = incident.root.client.endpoint.address;
  const bool leaves_others_out =
      incident.root.kind != Kind::connection && contains(fix, "from " + own.to_string() + " ") &&
      any_of(incident.clients, [&](const Party& each) { return each.endpoint.address != own; });
  return printable(fix) + (leaves_others_out ? "; do the same for the other clients" : "");
}

std::string after(const std::vector<NodeChange>& changes) {
  return changes.empty() ? "" : ", after " + changes_in_brief(changes);
}

}  // namespace

std::string cause_of(const Incident& incident) {
  return fmt::format("{} ({}{})", printable(incident.root.cause()), name_of(incident.finding().confidence),
                     incident.is_ignored() ? ", ignored" : "");
}

std::string state_of(const Incident& incident, const Clock& clock) {
  return fmt::format("{}, {}", counted(incident.exchanges, "failure", "failures"),
                     incident.is_open() ? "still open" : "ended " + clock(incident.ended));
}

std::string account_of(const Incident& incident) {
  const Exchange& root = incident.root;
  std::string account = printable(incident.finding().explanation);
  if (root.kind == Kind::connection) {
    account = fmt::format("DNS server {} cannot connect to {}{}: {}", short_name(root.client),
                          root.is_to_api_server() ? "the API server at " : "",
                          root.target.endpoint.to_string(), account);
  }
  // Any other first word may be a name.
  for (const std::string_view word : {"the ", "a ", "on ", "it ", "no "}) {
    if (account.starts_with(word)) account[0] = static_cast<char>(std::toupper(account[0]));
  }
  return account + '.';
}

std::string ending_of(const Incident& incident, const Clock& clock) {
  const std::string relapses =
      incident.relapses == 0 ? "" : "; it came back " + counted(incident.relapses, "time", "times");
  switch (incident.end) {
    case Incident::End::answered:
      return clock(incident.ended) +
             (incident.ended_after.empty() ? ", with no change seen" : after(incident.ended_after)) +
             relapses;
    case Incident::End::quiet:
      return clock(incident.ended) + " was its last failure; no answer has shown that it is mended";
    case Incident::End::merged:
      return fmt::format("its failures follow from incident {}", incident.merged_into);
    case Incident::End::none:
      break;
  }
  return fmt::format("no end was seen; its last failure was at {}{}",
                     clock(std::max(incident.last, incident.last_seen)), relapses);
}

std::vector<Fact> facts_of(const Incident& incident, const Clock& clock) {
  std::vector<Fact> facts{{"hurts", victims_of(incident)},
                          {"seen as", symptoms_of(incident)},
                          {"path", path_in_brief(incident.root)}};
  if (clock) {
    facts.push_back(
        {"began", clock(std::min(incident.first, incident.first_seen)) + after(incident.began_after)});
    facts.push_back({"ended", ending_of(incident, clock)});
  } else {
    facts.push_back({"after", changes_in_brief(incident.began_after)});
  }
  facts.push_back({"confirm", printable(incident.finding().confirm)});
  facts.push_back({"fix", fix_of(incident)});
  std::erase_if(facts, [](const Fact& fact) { return fact.text.empty(); });
  return facts;
}

std::string incident_body(const Incident& incident, const std::vector<Fact>& facts, size_t width) {
  std::string text = wrapped("  ", account_of(incident), width);
  for (const auto& [label, words] : facts)
    text += (label == "confirm" ? wrapped_command : wrapped)(fmt::format("  {:<9}", label), words, width);
  return text;
}

}  // namespace dnstrace
