#include "model/cluster_names.h"

#include <fmt/core.h>

#include "model/selection.h"

namespace dnstrace {

void ClusterNames::add(Owner owner, const std::string& name, const std::vector<Address>& addresses) {
  if (owner == Owner::service) services_.insert(name);
  for (const Address& address : addresses) entries_.push_back({address, owner, name});
}

void ClusterNames::seal() {
  const auto key = [](const Entry& entry) { return std::tie(entry.address, entry.owner, entry.name); };
  std::sort(entries_.begin(), entries_.end(),
            [&](const Entry& left, const Entry& right) { return key(left) < key(right); });
  entries_.erase(std::unique(entries_.begin(), entries_.end(),
                             [&](const Entry& left, const Entry& right) { return key(left) == key(right); }),
                 entries_.end());
  entries_.shrink_to_fit();
}

const ClusterNames::Entry* ClusterNames::find(const Address& address) const {
  const auto found = std::partition_point(entries_.begin(), entries_.end(),
                                          [&](const Entry& entry) { return entry.address < address; });
  const auto has_it = [&](auto entry) { return entry != entries_.end() && entry->address == address; };
  return has_it(found) && !has_it(found + 1) ? &*found : nullptr;
}

std::string_view ClusterNames::name_at(const Address& address, Owner owner) const {
  const Entry* entry = find(address);
  return entry != nullptr && entry->owner == owner ? std::string_view(entry->name) : std::string_view();
}

std::vector<std::string> ClusterNames::pods_matching(const std::string& glob) const {
  std::vector<std::string> pods;
  for (const Entry& entry : entries_) {
    if (entry.owner == Owner::pod && pod_matches(glob, entry.name)) pods.push_back(entry.name);
  }
  return pods;
}

void ClusterNames::name_ends(Exchange& exchange) const {
  if (entries_.empty()) return;
  for (Party* end : {&exchange.client, &exchange.target, &exchange.backend}) {
    if (end->pod.empty()) end->pod = name_at(end->endpoint.address, Owner::pod);
  }
  Party& target = exchange.target;
  if (target.service.empty()) target.service = name_at(target.endpoint.address, Owner::service);
}

void ClusterNames::name(Exchange& exchange) const {
  name_ends(exchange);
  const bool has_names = !entries_.empty() || !exchange.client.pod.empty() || !exchange.backend.pod.empty();
  if (auto& finding = exchange.finding; finding && has_names)
    finding->explanation = with_names(finding->explanation, {&exchange.client, &exchange.backend});
}

std::string ClusterNames::with_names(std::string_view text, const std::vector<const Party*>& ends) const {
  std::string named;
  const auto add_owner = [&](const Address& address) {
    const auto* end = first_of(
        ends, [&](const Party* each) { return each->endpoint.address == address && !each->pod.empty(); });
    const Entry* entry = end != nullptr ? nullptr : find(address);
    const std::string_view name = end != nullptr     ? std::string_view((*end)->pod)
                                  : entry != nullptr ? entry->name
                                                     : std::string_view();
    const bool is_node = entry != nullptr && entry->owner == Owner::node;
    if (name.empty() || contains(named, name) || contains(text, name)) return;
    named += fmt::format(" ({}{})", is_node ? "node " : "", name);
  };
  bool is_quoted = false;  // a rule's comment is other people's text
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(" ,;\"", start), text.size());
    std::string_view word = text.substr(start, end - start);
    if (word.ends_with(':') && !word.ends_with("::")) word.remove_suffix(1);
    named += word;
    if (!is_quoted && word.size() > 2 && word.find_first_of("0123456789") != std::string_view::npos) {
      if (const auto endpoint = Endpoint::parse(word)) add_owner(endpoint->address);
    }
    named += text.substr(start + word.size(), end + 1 - start - word.size());
    is_quoted ^= end < text.size() && text[end] == '"';
    start = end + 1;
  }
  return named;
}

}  // namespace dnstrace
