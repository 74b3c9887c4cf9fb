#include "node/pods/runtime_files.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/lists.h"
#include "base/text.h"

namespace dnstrace {
namespace {

using Json = nlohmann::json;

constexpr size_t kIdSize = 64;

Result<Json> parse_object(std::string_view text) {
  Json json = Json::parse(text, nullptr, false, true);
  if (json.is_discarded()) return Error{"it is not valid JSON, and may be half written"};
  if (!json.is_object()) return Error{"it is not a JSON object"};
  return json;
}

// These give something empty for whatever is missing or of another type.
const Json& member(const Json& object, const char* name) {
  static const Json kNothing;
  const auto found = object.find(name);
  return found == object.end() ? kNothing : *found;
}

const Json& list_in(const Json& object, const char* name) {
  static const Json kEmpty = Json::array();
  const Json& found = member(object, name);
  return found.is_array() ? found : kEmpty;
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

std::string first_text_in(const Json& object, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string text = text_of(member(object, name)); !text.empty()) return text;
  }
  return {};
}

std::string pod_name(std::string_view space, std::string_view name) {
  constexpr size_t kLongest = 253;
  const auto fits = [](std::string_view part) {
    return !part.empty() && part.size() <= kLongest && !contains(part, "/");
  };
  return fits(space) && fits(name) ? fmt::format("{}/{}", space, name) : "";
}

bool is_hexadecimal(std::string_view text, std::string_view others = "") {
  return !any_of(text, [&](char letter) {
    return std::isxdigit(static_cast<uint8_t>(letter)) == 0 && others.find(letter) == std::string_view::npos;
  });
}

}  // namespace

Result<Sandbox> parse_cni_result(std::string_view text) {
  const auto json = parse_object(text);
  if (!json) return json.error();
  Json arguments = Json::object();
  for (const Json& pair : list_in(*json, "cniArgs")) {
    if (pair.is_array() && pair.size() == 2) arguments[text_of(pair[0])] = text_of(pair[1]);
  }
  Sandbox sandbox{.pod = pod_name(first_text_in(arguments, {"K8S_POD_NAMESPACE"}),
                                  first_text_in(arguments, {"K8S_POD_NAME"})),
                  .uid = first_text_in(arguments, {"K8S_POD_UID"}),
                  .id = first_text_in(*json, {"containerId"}),
                  .netns = first_text_in(*json, {"netns"})};
  const Json& result = member(*json, "result");
  for (const Json& device : list_in(result, "interfaces")) {
    if (sandbox.netns.empty()) sandbox.netns = first_text_in(device, {"sandbox"});
  }
  for (const Json& ip : list_in(result, "ips")) {
    if (const auto prefix = Prefix::parse(first_text_in(ip, {"address"})))
      sandbox.addresses.push_back(prefix->address);
  }
  return sandbox;
}

Result<Sandbox> parse_bundle(std::string_view text) {
  const auto json = parse_object(text);
  if (!json) return json.error();
  const Json& notes = member(*json, "annotations");
  Sandbox sandbox{
      .pod = pod_name(
          first_text_in(notes, {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"}),
          first_text_in(notes, {"io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"})),
      .uid = first_text_in(notes, {"io.kubernetes.cri.sandbox-uid", "io.kubernetes.pod.uid"}),
      .resolv_conf = first_text_in(notes, {"io.kubernetes.cri-o.ResolvPath"})};
  // containerd gives the UID only from 1.7.
  const std::string logs = first_text_in(notes, {"io.kubernetes.cri.sandbox-log-directory"});
  const Sandbox logged = parse_log_name(logs.substr(logs.rfind('/') + 1));
  if (sandbox.pod.empty()) sandbox.pod = logged.pod;
  if (sandbox.uid.empty()) sandbox.uid = logged.uid;
  for (const Json& each : list_in(member(*json, "linux"), "namespaces")) {
    if (first_text_in(each, {"type"}) == "network") sandbox.netns = first_text_in(each, {"path"});
  }
  for (const Json& mount : list_in(*json, "mounts")) {
    if (first_text_in(mount, {"destination"}) == "/etc/resolv.conf")
      sandbox.resolv_conf = first_text_in(mount, {"source"});
  }
  return sandbox;
}

// "NS_POD_UID", or "POD_NS_CONTAINER-ID.log". No name of Kubernetes' holds an underscore.
Sandbox parse_log_name(std::string_view name) {
  constexpr std::string_view kSuffix = ".log";
  const auto parts = split(name, "_");
  if (parts.size() != 3) return {};
  if (!name.ends_with(kSuffix)) return {.pod = pod_name(parts[0], parts[1]), .uid = std::string(parts[2])};
  if (parts[2].size() < kIdSize + kSuffix.size()) return {};
  return {.pod = pod_name(parts[1], parts[0]),
          .id = std::string(name.substr(name.size() - kSuffix.size() - kIdSize, kIdSize))};
}

// ".../kubepods-burstable-pod12_34.slice/cri-containerd-ID.scope" or ".../pod12-34/ID", below any prefix.
Sandbox parse_cgroups(std::string_view text) {
  constexpr size_t kShortestUid = 32;
  for (const std::string_view line : split(text, "\r\n")) {
    const auto parts = split(line, "/");
    for (size_t i = 1; i < parts.size(); i++) {
      const std::string_view part = parts[i].substr(0, parts[i].find(".slice"));
      const size_t start = part.rfind("pod");
      if (start == std::string_view::npos || (start != 0 && !contains(part, "kubepods"))) continue;
      Sandbox owner{.uid = std::string(part.substr(start + 3))};
      std::replace(owner.uid.begin(), owner.uid.end(), '_', '-');
      if (owner.uid.size() < kShortestUid || !is_hexadecimal(owner.uid, "-")) continue;
      const std::string_view container = i + 1 < parts.size() ? parts[i + 1] : "";
      // CRI-O's monitor sits in the pod's cgroup, and in none of its namespaces.
      if (container.starts_with("crio-conmon")) return {};
      for (const std::string_view piece : split(container, "-.:")) {
        if (piece.size() == kIdSize && is_hexadecimal(piece)) owner.id = piece;
      }
      return owner;
    }
  }
  return {};
}

}  // namespace dnstrace
