#include "analysis/services.h"

#include "base/lists.h"

namespace dnstrace {
namespace {

constexpr size_t kMostKnown = 4096;
constexpr size_t kMostOnAPort = 16;

bool is_name(std::string_view text) {
  return text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_./:") == std::string_view::npos &&
         contains(text, "/") && text.front() >= 'a' && text.back() != '/';
}

// "service-FY5PMXPG-kube-system/kube-dns/udp/dns", and for an endpoint the same with "__IP/PORT".
bool read_chain_name(std::string_view chain, Service& service) {
  constexpr size_t kHashSize = 8;
  const size_t dash = chain.find('-');
  if (dash == std::string_view::npos || chain.size() < dash + kHashSize + 2 ||
      chain[dash + kHashSize + 1] != '-')
    return false;
  chain = chain.substr(dash + kHashSize + 2);
  chain = chain.substr(0, chain.find("__"));
  for (const std::string_view protocol : {"/udp/", "/tcp/"}) {
    const size_t end = chain.rfind(protocol);
    if (end == std::string_view::npos) continue;
    service.name = chain.substr(0, end);
    service.port_name = chain.substr(end + protocol.size());
    return true;
  }
  return false;
}

// "kube-system/kube-dns:dns cluster IP", "kube-system/kube-dns:dns has no endpoints"
bool read_comment(std::string_view comment, Service& service) {
  const std::string_view word = comment.substr(0, comment.find(' '));
  if (!is_name(word)) return false;
  const size_t colon = word.find(':');
  service.name = word.substr(0, colon);
  service.port_name = colon == std::string_view::npos ? "" : word.substr(colon + 1);
  return true;
}

// kube-proxy's iptables mode uses iptables' own table names in either engine.
Service::Mode mode_of(const Table& table) {
  return table.name == "nat" || table.name == "filter" ? Service::Mode::iptables : Service::Mode::nftables;
}

bool says_no_endpoints(const RuleMatch& match) {
  return holds(match.chains, "service-endpoints-check") ||
         any_of(match.comments, [](const std::string& text) {
           return contains(text, " has no endpoints") || contains(text, " has no local endpoints");
         });
}

}  // namespace

std::string_view name_of(Service::Mode mode) {
  constexpr std::array<std::string_view, 4> kNames{"", "iptables", "nftables", "ipvs"};
  return kNames[static_cast<size_t>(mode)];
}

void read_service_name(const std::vector<std::string>& chains, const std::vector<std::string>& comments,
                       Service& service) {
  if (!service.name.empty() ||
      any_of(chains, [&](const std::string& chain) { return read_chain_name(chain, service); }))
    return;
  any_of(comments, [&](const std::string& comment) { return read_comment(comment, service); });
}

void Services::on_tick(Time now) {
  now_ = now;
  if (known_.size() > kMostKnown) known_.clear();
  if (ports_.size() > kMostKnown) ports_.clear();
}

Service Services::read(NetnsId node, bool local, Protocol protocol, const Endpoint& address, Time since) {
  const auto balanced = node_.ipvs_services(node, since);
  if (const auto* found = first_of(items(balanced), [&](const IpvsService& each) {
        return each.protocol == protocol && each.address == address;
      })) {
    return {.mode = Service::Mode::ipvs, .backends = found->servers, .complete = true};
  }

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
  bool has_catch_all = false;
  for (const RuleMatch& match : translations.matches) {
    if (match.action != RuleMatch::Action::dnat) continue;
    // A host port or a transparent proxy takes many addresses, and is no Service.
    has_catch_all |= !match.destination;
    if (!match.destination) continue;
    service.mode = mode_of(match.table);
    read_service_name(match.chains, match.comments, service);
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
  if (const RuleMatch* match = first_of(refusals.matches, [](const RuleMatch& each) {
        return each.destination && says_no_endpoints(each);
      })) {
    service.mode = mode_of(match->table);
    read_service_name({}, match->comments, service);
  }
  return service;
}

std::shared_ptr<const Service> Services::find(NetnsId node, bool local, Protocol protocol,
                                              const Endpoint& address, Time since) {
  auto& [read_at, service] = known_[{node, local, protocol, address}];
  if (!service || read_at < since) {
    Service fresh = read(node, local, protocol, address, since);
    fresh.read_at = read_at = std::max(now_, since);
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
    const auto balanced = node_.ipvs_services(node, since);
    for (const IpvsService& each : items(balanced)) {
      if (each.protocol == protocol && each.address.port == port && each.address.address.is_ipv6() == ipv6 &&
          addresses.size() < kMostOnAPort)
        add_once(addresses, each.address.address);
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

}  // namespace dnstrace
