#include "dataplane/services.h"

#include "dataplane/data_plane.h"

namespace dnstrace {
namespace {

constexpr size_t kMostKnown = 4096;
constexpr size_t kMostOnAPort = 16;

bool says_no_endpoints(NetnsId netns, const RuleMatch& match) {
  using enum RuleMeaning::Purpose;
  const RuleHit hit{netns, match.table, match.rule, match.chains,
                    match.action == RuleMatch::Action::reject ? "reject" : "drop"};
  return holds(std::array{no_endpoints, no_local_endpoints}, meaning_of(hit).purpose);
}

void add_rule(const RuleMatch& match, Service& service) {
  service.balancer = Service::Balancer::netfilter;
  service.in_legacy_table |= match.table.engine == Engine::legacy;
  describe_service(match.table, match.chains, match.comments, service);
}

}  // namespace

void Services::on_tick(Time now) {
  note_time(now);
  if (known_.size() > kMostKnown) known_.clear();
  if (ports_.size() > kMostKnown) ports_.clear();
}

Service Services::read(NetnsId node, bool local, Protocol protocol, const Endpoint& address, Time since) {
  for (const Plugin* plugin : plugins_) {
    std::optional<Service> own = plugin->service_at(protocol, address, node_, node, since);
    if (!own) continue;
    // Beside a plugin's maps for pods, kube-proxy may serve the node's own clients.
    if (own->exists() && !(local && own->balancer == Service::Balancer::program)) return std::move(*own);
    Service ruled = read_rules(node, local, protocol, address, since);
    return ruled.exists() ? std::move(ruled) : std::move(*own);
  }
  return read_rules(node, local, protocol, address, since);
}

Service Services::read_rules(NetnsId node, bool local, Protocol protocol, const Endpoint& address,
                             Time since) {
  RuleQuery query{.hook = local ? NetfilterHook::output : NetfilterHook::prerouting,
                  .ipv6 = address.address.is_ipv6(),
                  .nat = true,
                  .dst = address.address,
                  .protocol = protocol,
                  .dst_port = address.port,
                  .conntrack = Conntrack::fresh};
  const RuleWalk translations = node_.walk_rules(node, query, since);
  // The large chain that all Services share may be old: it has served once it leads to this one.
  Service service{.complete = translations.whole};
  if (translations.oldest_copy != Time::max()) service.oldest_copy = translations.oldest_copy;
  bool has_catch_all = false;
  for (const RuleMatch& match : translations.matches) {
    if (match.action != RuleMatch::Action::dnat) continue;
    // A host port or a transparent proxy takes many addresses, and is no Service.
    has_catch_all |= !match.destination;
    if (!match.destination) continue;
    add_rule(match, service);
    service.complete &= match.translation.has_value();
    if (!match.translation) continue;
    add_once(service.backends,
             Endpoint{match.translation->address,
                      match.translation->port != 0 ? match.translation->port : address.port});
  }
  if (service.exists()) return service;
  service.complete = translations.current && !has_catch_all;

  // Without endpoints there is no translation, only a rule that refuses.
  query.hook = local ? NetfilterHook::output : NetfilterHook::forward;
  query.nat = false;
  const RuleWalk refusals = node_.walk_rules(node, query, since);
  if (const RuleMatch* match = first_of(refusals.matches, [&](const RuleMatch& each) {
        return each.destination && says_no_endpoints(node, each);
      })) {
    add_rule(*match, service);
    service.refusal = *match;
  }
  return service;
}

std::shared_ptr<const Service> Services::find(NetnsId node, bool local, Protocol protocol,
                                              const Endpoint& address, Time since) {
  auto& [read_at, service] = known_[{node, local, protocol, address}];
  if (!service || read_at < since) {
    const Time now = read_at = std::max(now_, since);
    Service fresh = read(node, local, protocol, address, now);
    // A large table rests between reads. Its last copy will do for the queries that came before it.
    if (!fresh.complete && since < now) {
      if (Service older = read(node, local, protocol, address, since); older.complete) {
        read_at = std::clamp(older.oldest_copy, since, now);
        fresh = std::move(older);
      }
    }
    fresh.read_at = now;
    service = std::make_shared<Service>(std::move(fresh));
  }
  return service;
}

const std::vector<Address>& Services::addresses_on(NetnsId node, bool ipv6, Protocol protocol, uint16_t port,
                                                   Time since) {
  const auto [entry, added] = ports_.try_emplace({node, ipv6, protocol, port});
  auto& [read_at, addresses] = entry->second;
  if (added || read_at < since) {
    entry->second = {std::max(now_, since), {}};
    for (const Plugin* plugin : plugins_) {
      for (const auto& [address, service] : plugin->services_on(protocol, port, node_, node, since)) {
        if (address.is_ipv6() == ipv6 && addresses.size() < kMostOnAPort) add_once(addresses, address);
      }
    }
    const RuleQuery query{.ipv6 = ipv6, .nat = true, .protocol = protocol, .dst_port = port};
    for (const RuleMatch& match : node_.walk_rules(node, query, since).matches) {
      if (match.destination && match.action == RuleMatch::Action::dnat && addresses.size() < kMostOnAPort)
        add_once(addresses, *match.destination);
    }
  }
  return addresses;
}

std::map<Address, std::shared_ptr<const Service>> Services::on_port(NetnsId node, bool ipv6, uint16_t port,
                                                                    Time since) {
  std::map<Address, std::shared_ptr<const Service>> services;
  for (const Address& address : addresses_on(node, ipv6, Protocol::udp, port, since))
    services[address] = find(node, false, Protocol::udp, {address, port}, since);
  return services;
}

const std::set<std::string>& Services::names(NetnsId node, Time since) {
  const auto [entry, added] = names_.try_emplace(node);
  auto& [read_at, names] = entry->second;
  if (!added && read_at >= since) return names;
  entry->second = {std::max(now_, since), {}};
  for (const bool ipv6 : {false, true}) {
    for (const RuleMatch& match : node_.walk_rules(node, {.ipv6 = ipv6, .nat = true}, since).matches) {
      Service service;
      if (match.action == RuleMatch::Action::dnat) add_rule(match, service);
      if (!service.name.empty()) names.insert(std::move(service.name));
    }
  }
  return names;
}

}  // namespace dnstrace
