#include "model/resolv_conf.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "base/text.h"
#include "model/dns_message.h"

namespace dnstrace {
namespace {

constexpr size_t kMostServers = 3;
constexpr size_t kMostDomains = 32;
constexpr size_t kMostProblems = 4;
constexpr unsigned kMostDots = 15;

// Returns whether the line could be used.
bool take_line(const std::vector<std::string_view>& words, ResolvConf& conf) {
  if (words[0] == "nameserver") {
    const auto server = Nameserver::parse(words.size() > 1 ? words[1] : "");
    // A resolv.conf has no way to give a port, and no use for brackets.
    if (!server || words[1].starts_with('[') || !Address::parse(words[1].substr(0, words[1].find('%'))))
      return false;
    if (conf.servers.size() < kMostServers) conf.servers.push_back(*server);
    return true;
  }
  if (words[0] == "search" || words[0] == "domain") {
    conf.search.clear();
    for (size_t i = 1; i < words.size() && conf.search.size() < (words[0] == "search" ? kMostDomains : 1);
         i++) {
      const std::string_view domain = words[i].substr(0, words[i].find_last_not_of('.') + 1);
      if (!domain.empty()) conf.search.emplace_back(domain);
    }
    return true;
  }
  if (words[0] != "options") return words[0] == "sortlist" || words[0] == "lookup";
  constexpr std::string_view kDots = "ndots:";
  for (const std::string_view option : words) {
    if (!option.starts_with(kDots)) continue;
    const auto dots = parse_number<unsigned>(option.substr(kDots.size()));
    if (!dots) return false;
    conf.ndots = std::min(*dots, kMostDots);
  }
  return true;
}

}  // namespace

std::optional<Nameserver> Nameserver::parse(std::string_view text) {
  const size_t percent = text.find('%');
  const auto endpoint = Endpoint::parse(text.substr(0, percent));
  if (!endpoint) return std::nullopt;
  return Nameserver{{endpoint->address, endpoint->port != 0 ? endpoint->port : kDnsPort},
                    percent == std::string_view::npos ? "" : std::string(text.substr(percent + 1))};
}

ResolvConf ResolvConf::parse(std::string_view text, const std::string& file) {
  constexpr size_t kLongestQuote = 60;
  ResolvConf conf{file};
  for (const std::string_view line : split(without_byte_order_mark(text), "\r\n")) {
    const auto words = split(line.substr(0, line.find_first_of("#;")), " \t");
    if (!words.empty() && !take_line(words, conf) && conf.problems.size() < kMostProblems)
      conf.problems.push_back(fmt::format("{}: the line '{}' is not valid, and was passed over", file,
                                          line.substr(0, kLongestQuote)));
    if (words.size() == 2 && words[0] == "nameserver" && line.ends_with(words[1]) &&
        text.substr(line.data() - text.data() + line.size()).starts_with('\r'))
      add_once(
          conf.problems,
          file + ": a nameserver line ends with a carriage return, so glibc passes over it; musl does not");
  }
  return conf;
}

bool ResolvConf::names(const Address& address) const {
  return any_of(servers, [&](const Nameserver& server) { return server.endpoint.address == address; });
}

std::string ResolvConf::cluster_domain() const {
  // The list is NAMESPACE.svc.DOMAIN svc.DOMAIN DOMAIN, and the namespace may itself be called "svc".
  constexpr std::string_view kServices = ".svc.";
  for (const std::string& domain : search) {
    if (const size_t dot = domain.find('.');
        dot != std::string::npos && domain.substr(dot).starts_with(kServices))
      return domain.substr(dot + kServices.size());
    if (domain.starts_with(kServices.substr(1))) return domain.substr(kServices.size() - 1);
  }
  return {};
}

std::vector<std::string> ResolvConf::names_to_try(const std::string& name) const {
  if (name.ends_with('.')) return {name.size() > 1 ? name.substr(0, name.size() - 1) : name};
  std::vector<std::string> tries;
  tries.reserve(search.size() + 1);
  for (const std::string& domain : search) tries.push_back(fmt::format("{}.{}", name, domain));
  const bool as_is_first = static_cast<unsigned>(std::count(name.begin(), name.end(), '.')) >= ndots;
  tries.insert(as_is_first ? tries.begin() : tries.end(), name);
  return tries;
}

}  // namespace dnstrace
