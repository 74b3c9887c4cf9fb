#include "node/pods/kubelet_config.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "kernel/processes.h"

namespace dnstrace {
namespace {

constexpr size_t kLargestConfig = 256 << 10;
const std::string kMicroK8sFlags = "/var/snap/microk8s/current/args/kubelet";
const std::string kK3sFolder = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d";
// kubeadm, GKE, and EKS old and new.
constexpr auto kUsualFiles = std::to_array<const char*>(
    {"/var/lib/kubelet/config.yaml", "/home/kubernetes/kubelet-config.yaml",
     "/etc/kubernetes/kubelet/kubelet-config.json", "/etc/kubernetes/kubelet/config.json"});

Status set_addresses(const std::vector<std::string>& texts, ClusterDns& dns) {
  std::vector<Address> addresses;
  for (const std::string& text : texts) {
    for (const std::string_view word : split(text, ", ")) {
      const auto address = Address::parse(word);
      if (!address) return Error{fmt::format("the cluster DNS address '{}' is not an IP address", word)};
      addresses.push_back(*address);
    }
  }
  dns.addresses = std::move(addresses);
  return {};
}

void set_domain(std::string_view domain, ClusterDns& dns) {
  dns.domain = domain.substr(0, domain.find_last_not_of('.') + 1);
}

// Of "--name=value" and "--name value", without the quotes that a file of flags may have.
std::vector<std::string> values_of(const std::vector<std::string>& words, std::string_view flag) {
  std::vector<std::string> values;
  for (size_t i = 0; i < words.size(); i++) {
    const size_t equals = words[i].find('=');
    std::string name = words[i].substr(0, equals);
    std::replace(name.begin(), name.end(), '_', '-');
    if (name != flag || (equals == std::string::npos && i + 1 == words.size())) continue;
    std::string& value =
        values.emplace_back(equals == std::string::npos ? words[i + 1] : words[i].substr(equals + 1));
    std::erase_if(value, [](char letter) { return letter == '"' || letter == '\''; });
  }
  return values;
}

template <typename Parse>
void take(const std::string& source, ClusterDns& dns, Parse parse) {
  ClusterDns after = dns;
  if (const Status status = parse(after); !status) {
    log::warn_once(fmt::format("{}: {}", source, status.error().message));
    return;
  }
  if (after.addresses != dns.addresses) after.source = source;
  dns = std::move(after);
}

// Nothing, with a warning, if it is there and cannot be read.
std::optional<std::string> read_if_there(const Root& root, const std::string& path) {
  const auto text = root.read(path, kLargestConfig);
  if (!text && text.error().code != ENOENT) log::warn_once(text.error().message);
  return text ? std::optional(*text) : std::nullopt;
}

void take_file(const Root& root, const std::string& path, ClusterDns& dns) {
  if (const auto text = read_if_there(root, path))
    take(path, dns, [&](ClusterDns& into) { return parse_kubelet_config(*text, into); });
}

void take_folder(const Root& root, const std::string& folder, ClusterDns& dns) {
  for (const std::string& name : root.list(folder)) {
    if (name.ends_with(".conf")) take_file(root, fmt::format("{}/{}", folder, name), dns);
  }
}

// Drop-in files override the main one, and flags override both.
void take_flags(const Root& root, const std::vector<std::string>& words, const std::string& source,
                ClusterDns& dns) {
  for (const std::string& path : values_of(words, "--config")) take_file(root, path, dns);
  for (const std::string& folder : values_of(words, "--config-dir")) take_folder(root, folder, dns);
  take(source, dns, [&](ClusterDns& into) { return parse_kubelet_flags(words, into); });
}

}  // namespace

std::vector<std::string> words_of_flags(std::string_view flags) {
  std::vector<std::string> words;
  for (const std::string_view line : split(without_byte_order_mark(flags), "\r\n")) {
    for (const std::string_view word : split(line.substr(0, line.find('#')), " \t")) words.emplace_back(word);
  }
  return words;
}

Status parse_kubelet_config(std::string_view text, ClusterDns& dns) try {
  const YAML::Node config = YAML::Load(std::string(text));
  if (!config.IsMap()) return Error{"it holds no kubelet configuration"};
  if (const YAML::Node domain = config["clusterDomain"]; domain && domain.IsScalar())
    set_domain(domain.Scalar(), dns);
  const YAML::Node addresses = config["clusterDNS"];
  if (!addresses || addresses.IsNull()) return {};
  return set_addresses(
      addresses.IsScalar() ? std::vector{addresses.Scalar()} : addresses.as<std::vector<std::string>>(), dns);
} catch (const YAML::Exception& error) {
  return Error{fmt::format("line {} is not valid ({})", error.mark.line + 1, error.msg)};
}

Status parse_kubelet_flags(const std::vector<std::string>& words, ClusterDns& dns) {
  for (const std::string& domain : values_of(words, "--cluster-domain")) set_domain(domain, dns);
  const std::vector<std::string> addresses = values_of(words, "--cluster-dns");
  return addresses.empty() ? Status() : set_addresses(addresses, dns);
}

ClusterDns read_kubelet_config(const Root& host, const std::vector<uint32_t>& node_pids) {
  ClusterDns dns;
  for (const uint32_t pid : node_pids) {
    if (status_of_process(pid).name != "kubelet") continue;
    // It may run in a container.
    const auto own = Root::of_process(pid);
    take_flags(own ? *own : host, arguments_of_process(pid), "the kubelet's flags", dns);
    if (!dns.addresses.empty()) return dns;
  }
  if (const auto flags = read_if_there(host, kMicroK8sFlags))
    take_flags(host, words_of_flags(*flags), kMicroK8sFlags, dns);
  if (dns.addresses.empty()) take_folder(host, kK3sFolder, dns);
  for (const char* path : kUsualFiles) {
    if (dns.addresses.empty()) take_file(host, path, dns);
  }
  return dns;
}

}  // namespace dnstrace
