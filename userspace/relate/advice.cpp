#include "relate/advice.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "relate/name_advice.h"

namespace dnstrace {
namespace {

// A pod has three search domains of the cluster's.
constexpr uint32_t kMissesInASearch = 3;
constexpr size_t kMostRemembered = 4096;
constexpr size_t kMostServices = 8;

// The whole labels that both names begin with.
std::string_view shared_stem(std::string_view first, std::string_view second) {
  const size_t same =
      std::mismatch(first.begin(), first.end(), second.begin(), second.end()).first - first.begin();
  const size_t dot = first.substr(0, same).rfind('.');
  return first.substr(0, dot == std::string_view::npos ? 0 : dot);
}

}  // namespace

void Advisor::note_miss(const Exchange& exchange) {
  if (searches_.size() >= kMostRemembered) searches_.clear();
  const std::string& name = exchange.dns.question->name;
  Search& search = searches_[{exchange.client.endpoint.address, exchange.dns.question->type}];
  const std::string stem(shared_stem(name, search.name));
  const bool goes_on = !stem.empty() && name != search.name && exchange.start - search.time < 2s &&
                       (search.misses == 1 || stem == search.stem);
  search = {name, stem, exchange.start, goes_on ? search.misses + 1 : 1};
  if (search.misses < kMissesInASearch) return;
  search_misses_ += search.misses == kMissesInASearch ? kMissesInASearch : 1;
  if (search_example_.empty())
    search_example_ = fmt::format("{} from {}", stem, pod_or_address(exchange.client));
}

void Advisor::add(const Exchange& exchange) {
  const DnsDetails& dns = exchange.dns;
  if (exchange.kind == Kind::dns && !dns.question && exchange.protocol == Protocol::tcp) {
    // Without the failed retries, the truncations would seem to have had none.
    if (failed_connections_.size() >= kMostRemembered) {
      failed_connections_.clear();
      truncations_.clear();
    }
    failed_connections_[exchange.client.endpoint.address] = exchange.start;
  }
  if (!dns.question) return;
  queries_++;
  if (dns.rcode == kNameError) note_miss(exchange);
  if (exchange.target.endpoint != exchange.backend.endpoint && services_.size() < kMostServices)
    add_once(services_, exchange.target.endpoint);
  // A remote client's retry may go to another node.
  const bool over_tcp = exchange.protocol == Protocol::tcp;
  if ((!dns.truncated && !over_tcp) || exchange.client.netns == 0) return;
  if (truncations_.size() >= kMostRemembered) {
    std::erase_if(truncations_,
                  [&](const auto& entry) { return entry.second.retried >= entry.second.truncated; });
    if (truncations_.size() >= kMostRemembered / 2) truncations_.clear();
  }
  // The retry may be judged first, since a datagram waits for late copies.
  Truncation& truncation = truncations_[{exchange.client.endpoint.address, dns.question->hash()}];
  (over_tcp ? truncation.retried : truncation.truncated) = exchange.start;
  if (!over_tcp)
    truncation.about = fmt::format("{} from {}", dns.question->name, pod_or_address(exchange.client));
}

std::optional<std::string> Advisor::about_truncation(Time now) const {
  std::vector<std::string_view> unretried;
  for (const auto& [key, each] : truncations_) {
    const auto failed = failed_connections_.find(key.first);
    const bool tried = each.retried >= each.truncated ||
                       (failed != failed_connections_.end() && failed->second >= each.truncated);
    if (!tried && now - each.truncated > kGrace) unretried.push_back(each.about);
  }
  if (unretried.empty()) return std::nullopt;
  return fmt::format("{} never retried over TCP, such as {}; musl before 1.2.4 (Alpine 3.18) does not retry",
                     counted(unretried.size(), "truncated answer was", "truncated answers were"),
                     unretried.front());
}

std::optional<std::string> Advisor::about_placement(Knowledge& knowledge, const Endpoint& target,
                                                    Time now) const {
  NodeState& node = knowledge.node;
  const NetnsId netns = node.node_netns();
  const auto service = knowledge.services.find(netns, false, Protocol::udp, target, now - 5s);
  const auto routes = node.routes(netns, now);
  if (service->backends.size() < 2) return std::nullopt;
  std::vector<std::string> places;
  for (const Endpoint& backend : service->backends) {
    const auto best = covering_routes(items(routes), kMainTable, backend.address);
    if (node.find_pod(netns, backend.address, now)) {
      add_once(places, "on this node");
    } else if (best.empty() || best[0]->prefix.length == 0 || best[0]->next_hops.size() != 1 ||
               best[0]->next_hops[0].gateway.is_unspecified()) {
      return std::nullopt;  // the network routes it, to nodes that cannot be told apart
    } else {
      add_once(places, "behind one next hop, " + best[0]->next_hops[0].gateway.to_string());
    }
  }
  const bool has_other_nodes = any_of(items(routes), [](const Route& route) {
    return route.prefix.length != 0 &&
           any_of(route.next_hops, [](const Route::NextHop& hop) { return !hop.gateway.is_unspecified(); });
  });
  if (places.size() != 1 || !has_other_nodes) return std::nullopt;
  return fmt::format(
      "every backend of {} ({} of them) is {}, so one node's failure stops all DNS; spread the replicas",
      service->name.empty() ? target.to_string() : service->name, service->backends.size(), places[0]);
}

std::vector<std::string> Advisor::advice(Knowledge& knowledge, Time now) const {
  std::vector<std::string> advice;
  if (search_misses_ > 0) {
    advice.push_back(fmt::format(
        "{} of {} were search-path misses, such as {}; end outside names with a dot, or lower ndots",
        with_commas(search_misses_), counted(queries_, "query", "queries"), search_example_));
  }
  if (auto words = about_truncation(now)) advice.push_back(std::move(*words));
  for (const Endpoint& target : services_) {
    if (auto words = about_placement(knowledge, target, now)) add_once(advice, *words);
  }
  return advice;
}

}  // namespace dnstrace
