#include "options/reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <filesystem>

#include "base/lists.h"
#include "capture/hooks.h"
#include "diagnose/catalogue.h"
#include "kernel/btf.h"
#include "kernel/host.h"
#include "kernel/root.h"
#include "metrics/server.h"
#include "options/cluster_file.h"
#include "options/values.h"

namespace dnstrace {
namespace {

// Keeps the first error.
class OptionReader {
 public:
  void each(std::string_view option, const std::vector<std::string>& values, const Setter& set) {
    for (const std::string& value : values) {
      if (const Status taken = status_ ? set(value) : Status(); !taken)
        status_ = Error{fmt::format("{}: {}", option, taken.error().message)};
    }
  }
  void lists(std::string_view option, const std::vector<std::string>& values, const Setter& set) {
    each(option, values, listed(set));
  }
  void one(std::string_view option, const std::string& value, const Setter& set) {
    if (!value.empty()) each(option, {value}, set);
  }
  const Status& status() const { return status_; }

 private:
  Status status_;
};

template <typename T>
auto store_in(T& target) {
  return [&target](const auto& value) { target = value; };
}

std::optional<std::string> if_pod(const std::string& text) {
  const bool valid =
      !text.empty() && !text.starts_with('/') && !text.ends_with('/') && text.find('/') == text.rfind('/');
  return valid ? std::optional(text) : std::nullopt;
}

bool is_namespace_name(std::string_view text) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

// "a", "a,b", "a:ns1,ns2" or "a:ns1,b:ns2".
Status add_causes(const std::string& text, std::vector<IgnoredCause>& causes) {
  const std::vector<std::string> items = items_of(lower_case(text));
  const bool has_namespaces = contains(text, ":");
  std::string cause;
  for (const std::string& item : items) {
    const size_t colon = item.find(':');
    const bool continues = has_namespaces && colon == std::string::npos;
    if (continues && (cause.empty() || cause_named(item))) {
      return Error{fmt::format(
          "'{}' does not say which namespaces go with which cause; give the option for each cause", text)};
    }
    if (!continues) {
      const auto rule = cause_named(std::string(trimmed(item.substr(0, colon))));
      if (!rule) return rule.error();
      cause = (*rule)->id;
    }
    const std::string pod_namespace(has_namespaces ? trimmed(std::string_view(item).substr(colon + 1)) : "");
    if (has_namespaces && !is_namespace_name(pod_namespace))
      return Error{fmt::format("'{}' is not CAUSE or CAUSE:NS, since '{}' cannot be a namespace's name", text,
                               pod_namespace)};
    causes.push_back({cause, pod_namespace});
  }
  return {};
}

// As --server would take it, since the cluster's DNS is known by its address alone.
std::optional<Address> parse_dns_service(const std::string& text) {
  const auto endpoint = Endpoint::parse(text);
  return endpoint ? std::optional(endpoint->address) : std::nullopt;
}

bool is_same_file(const std::string& one, const std::string& other) {
  namespace fs = std::filesystem;
  std::error_code error;
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error);
  };
  const fs::path first = resolved(one);
  return one == other || (!first.empty() && first == resolved(other)) || fs::equivalent(one, other, error);
}

Status read_cluster_file(const std::string& path, VerdictSettings& verdicts) {
  const auto file = path == "-" ? UniqueFd(dup(STDIN_FILENO)) : open_file(path, O_RDONLY);
  if (!file) return file.error();
  auto names = read_cluster_names(file->get());
  if (!names)
    return Error{fmt::format("{}: {}", path == "-" ? "standard input" : path, names.error().message)};
  verdicts.cluster_names = std::make_shared<ClusterNames>(std::move(*names));
  return {};
}

void read_filters(OptionReader& read, const RunOptions& options, Selection& selection) {
  read.lists("--pod", options.pods, parsed(if_pod, append_to(selection.pod_globs), "a pod's NS/NAME"));
  read.lists("--namespace", options.namespaces,
             parsed(if_namespace, append_to(selection.pod_namespaces), "a Kubernetes namespace"));
  const auto inode_into = [](std::vector<NetnsId>& inodes) {
    return netns_into([&inodes](const std::string& path) {
      if (const auto netns = Netns::open(path)) inodes.push_back(netns->inode());
    });
  };
  read.each("--netns", options.netns, inode_into(selection.namespaces));
  read.each("--not-netns", options.not_netns, inode_into(selection.excluded_namespaces));
  read.lists("--name", options.names,
             parsed(if_not_empty, append_to(selection.name_globs), "a name or a glob"));
  read.lists("--server", options.servers,
             parsed(Endpoint::parse, append_to(selection.servers), "an IP address, with or without a port"));
  read.lists("--kind", options.kinds,
             choice<Kind>({{"dns", Kind::dns}, {"probe", Kind::probe}}, append_to(selection.kinds)));
  read.each("--ignore", options.ignore,
            [&](const std::string& text) { return add_causes(text, selection.ignored); });
  read.each("--expect", options.expect,
            [&](const std::string& text) { return add_causes(text, selection.expected); });
  selection.ignored.insert(selection.ignored.end(), selection.expected.begin(), selection.expected.end());
}

void read_addresses(OptionReader& read, const TraceOptions& options, VerdictSettings& verdicts) {
  read.lists("--probe", options.probes,
             parsed(Endpoint::parse, append_to(verdicts.probe_targets),
                    "an address such as 10.0.0.1:80 or [fd00::1]:80"));
  read.lists("--dns-service", options.dns_services,
             parsed(parse_dns_service, append_to(verdicts.dns_services), "an IP address"));
  read.lists("--pod-cidr", options.pod_cidrs,
             parsed(Prefix::parse, append_to(verdicts.pod_prefixes), "a range such as 10.244.0.0/16"));
}

void read_recording(OptionReader& read, const TraceOptions& options, Settings& settings) {
  const auto parse_cap = [](const std::string& text) {
    const auto size = parse_size(text);
    return size >= RecordingSettings::kLeastCap ? size : std::nullopt;
  };
  read.one(
      "--max-size", options.max_size,
      parsed(parse_cap, store_in(settings.recording.most_bytes), "a size from 1M up, such as 200M or 2G"));
  read.one("--metrics", options.metrics,
           parsed(MetricsServer::parse_address, store_in(settings.metrics),
                  "an address and a port, such as 127.0.0.1:9753, or :9753 for every address"));
}

void read_mechanism(OptionReader& read, const TraceOptions& options, Settings& settings) {
  CaptureSettings& capture = settings.capture;
  read.one("--node-netns", options.node_netns, netns_into(store_in(settings.node_netns)));
  read.one("--host-root", options.host_root, path_into(settings.host_root, [](const std::string& path) {
             return status_of(Root::open(path));
           }));
  read.one(
      "--attach", options.attach,
      choice<AttachMode>(
          {{"auto", AttachMode::automatic}, {"fentry", AttachMode::fentry}, {"kprobe", AttachMode::kprobe}},
          store_in(capture.attach)));
  read.one("--tc", options.tc,
           choice<TcMode>({{"auto", TcMode::automatic},
                           {"tcx", TcMode::tcx},
                           {"clsact", TcMode::clsact},
                           {"off", TcMode::off}},
                          store_in(capture.tc)));
  read.one("--btf", options.btf, path_into(capture.btf_file, [](const std::string& path) {
             return status_of(KernelTypes::load(path));
           }));
  read.lists("--hook", options.hooks,
             parsed(if_not_empty, append_to(capture.extra_hooks), "a function's name"));

  std::vector<std::pair<std::string, std::string>> hooks;
  for (const std::string& name : removable_hooks()) hooks.emplace_back(name, name);
  read.lists("--without", options.without,
             choice(hooks, [&](const std::string& hook) { capture.without.insert(hook); }));
  const auto parse_ring_size = [](const std::string& text) {
    const uint64_t bytes = parse_size(text, 1 << 10).value_or(0);
    const bool valid = std::has_single_bit(bytes) && bytes >= 64 << 10 && bytes <= 1 << 30;
    return valid ? std::optional<uint32_t>(bytes) : std::nullopt;
  };
  read.one("--ring-size", options.ring_size,
           parsed(parse_ring_size, store_in(capture.ring_bytes),
                  "a power of two from 64 to 1048576 KiB, such as 4096 or 16M"));
}

Status check_together(const RunOptions& options) {
  if (options.timeout <= 0s || options.slow <= 0s) return Error{"--timeout and --slow must be positive"};
  if (holds(options.ports, 0)) return Error{"--port: '0' is not a port from 1 to 65535"};
  if (!holds(std::array<std::string_view, 4>{"", "text", "json", "folded-json"}, lower_case(options.output)))
    return Error{fmt::format("--output: '{}' is not one of text, json, folded-json", options.output)};
  if (!options.standby && !options.awake_for.empty()) return Error{"--awake-for is for --standby"};
  if (!options.write.empty() && !options.history.empty())
    return Error{"give --write or --history, and not both"};
  if (options.write.empty() && options.history.empty() &&
      (options.failures_only || !options.max_size.empty()))
    return Error{"--failures-only and --max-size are for a recording; name one with -w"};
  if (!options.output_file.empty() && !options.write.empty() &&
      is_same_file(options.output_file, options.write))
    return Error{"--output-file and --write name the same file"};
  for (const std::string& written : {options.output_file, options.write}) {
    if (!options.cluster_file.empty() && !written.empty() && written != "-" &&
        is_same_file(options.cluster_file, written))
      return Error{"--cluster-file names a file that the results would replace"};
  }
  return {};
}

// Checks what no one setting shows, and fills in those that follow from others.
Status complete(Settings& settings) {
  CaptureSettings& capture = settings.capture;
  VerdictSettings& verdicts = settings.verdicts;

  if (verdicts.probe_targets.size() > CaptureSettings::kMostProbeTargets)
    return Error{fmt::format("--probe: at most {} can be given", CaptureSettings::kMostProbeTargets)};
  if (capture.extra_hooks.size() > CaptureSettings::kMostExtraHooks)
    return Error{fmt::format("--hook: at most {} can be given", CaptureSettings::kMostExtraHooks)};
  if (capture.attach == AttachMode::fentry && !capture.btf_file.empty())
    return Error{"--attach fentry needs the kernel's own BTF, so it cannot be used with --btf"};
  if (settings.node_name.empty()) settings.node_name = host_name();
  const bool records = !settings.recording.path.empty();
  if (capture.standby) {
    // A filter needs each query's name and both of its ends.
    capture.pairs_queries = !verdicts.all_exchanges && !settings.selection.has_filters();
    capture.overdue = std::min({capture.overdue, verdicts.slow, verdicts.timeout / 2});
    settings.recording.failures_only |= capture.pairs_queries;
  }
  capture.probe_targets = verdicts.probe_targets;
  capture.timeout = verdicts.timeout;
  capture.headers = verdicts.keeps_bytes = records;
  verdicts.all_hops |= records;
  verdicts.all_exchanges |= records;
  verdicts.has_details = records || capture.stacks || !capture.extra_hooks.empty();
  verdicts.filters_by_pod =
      !settings.selection.pod_globs.empty() || !settings.selection.pod_namespaces.empty();
  return {};
}

}  // namespace

Result<CheckSettings> check_settings_from(const std::vector<std::string>& names, const RunOptions& options) {
  CheckSettings check{.names = names};
  OptionReader read;
  read.each("--netns", options.netns, netns_into(append_to(check.netns_paths)));
  read.lists("--server", options.servers,
             parsed(Nameserver::parse, append_to(check.servers), "an IP address, with or without a port"));
  if (!read.status()) return read.status().error();
  return check;
}

Status add_cause_filters(const std::vector<std::string>& causes, Selection& selection) {
  OptionReader read;
  read.each("--cause", causes, [&](const std::string& text) { return add_causes(text, selection.causes); });
  return read.status();
}

Result<Settings> settings_from(const RunOptions& options) {
  Settings settings{
      .capture = {.dns_ports = options.ports, .stacks = options.stack, .standby = options.standby},
      .verdicts = {options.timeout, options.slow, options.all, options.hops},
      .recording = {.path = options.write + options.history,
                    .failures_only = options.failures_only,
                    .is_history = !options.history.empty()},
      .node_name = options.node_name};
  // The ring is most of a tracer's memory, and little goes through it on standby.
  if (options.standby) settings.capture.ring_bytes = 1 << 20;
  OptionReader read;
  read_filters(read, options, settings.selection);
  read_addresses(read, options, settings.verdicts);
  read_recording(read, options, settings);
  read_mechanism(read, options, settings);
  read.one("--awake-for", options.awake_for, duration_into(settings.awake_for));
  for (const Status& status : {read.status(), check_together(options), complete(settings)}) {
    if (!status) return status.error();
  }
  // Last, since it may take many seconds.
  read.one("--cluster-file", options.cluster_file,
           [&](const std::string& path) { return read_cluster_file(path, settings.verdicts); });
  if (!read.status()) return read.status().error();
  return settings;
}

}  // namespace dnstrace
