#include "app/options.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <bit>

#include "analysis/causes/catalogue.h"
#include "app/explain.h"
#include "capture/hooks.h"
#include "kernel/btf.h"
#include "kernel/netns.h"

namespace dnstrace {
namespace {

constexpr const char* kDescription =
    "Follows DNS queries and kubelet probes through the kernel, and says where and why they are lost.";
constexpr const char* kFooter =
    "With '-- COMMAND...', runs it once tracing is ready, and stops when its exchanges are settled.\n"
    "Exit status: 0 done, 1 failures found (--fail), 2 bad usage, 3 cannot trace here,\n"
    "4 inconclusive (--fail), 5 COMMAND failed.";

// Takes one value, and says what is wrong with it if anything is.
using Setter = std::function<Status(const std::string&)>;

template <typename Parse, typename Store>
Setter parsed(Parse parse, Store store, const std::string& expected) {
  return [=](const std::string& text) -> Status {
    const auto value = parse(text);
    if (!value) return Error{fmt::format("'{}' is not {}", text, expected)};
    store(*value);
    return {};
  };
}

template <typename T>
auto append_to(std::vector<T>& list) {
  return [&list](const T& value) { list.push_back(value); };
}

template <typename Target>
Setter duration_into(Target& target) {
  return parsed(
      parse_duration, [&target](Duration value) { target = value; }, "a duration such as 30s, 500ms or 2m");
}

template <typename T, typename Store>
Setter choice(std::vector<std::pair<std::string, T>> choices, Store store) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& entry : choices) names.push_back(entry.first);
  const auto find = [choices = std::move(choices)](const std::string& text) -> std::optional<T> {
    for (const auto& [name, value] : choices) {
      if (name == text) return value;
    }
    return std::nullopt;
  };
  return parsed(find, store, "one of " + join(names, ", "));
}

Setter path_into(std::string& target, const std::function<Status(const std::string&)>& check = {}) {
  return [&target, check](const std::string& path) -> Status {
    if (path.empty()) return Error{"the path is empty"};
    target = path;
    return check ? check(path) : Status();
  };
}

template <typename T>
Status status_of(const Result<T>& result) {
  return result ? Status() : Status(result.error());
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "dnstrace " DNSTRACE_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(kFooter);
    CLI::App* trace = app_.add_subcommand("trace", "Watch the node (the default)");
    for (CLI::App* command : {&app_, trace}) {
      add_output_options(*command);
      add_filter_options(*command);
      add_tracing_options(*command);
      add_mechanism_options(*command);
    }
    doctor_ = app_.add_subcommand("doctor", "Show what this kernel and node let the tracer see");
    doctor_->footer("");
    add_mechanism_options(*doctor_);
    explain_ = app_.add_subcommand("explain", "List the causes that dnstrace can name, or explain one");
    explain_->footer("");
    explain_->add_option("CAUSE", cause_, "A cause's id");
    group_ = "Output";
    add_format_option(*explain_);
  }

  Result<Options> parse(std::vector<std::string> arguments) {
    const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
    if (dashes != arguments.end()) {
      options_.child.assign(dashes + 1, arguments.end());
      if (options_.child.empty()) return Error{"'--' must be followed by a command"};
      arguments.erase(dashes, arguments.end());
    }
    std::reverse(arguments.begin(), arguments.end());
    try {
      app_.parse(arguments);
    } catch (const CLI::CallForVersion& version) {
      return Options{Options::Command::print, std::string(version.what()) + '\n'};
    } catch (const CLI::Success&) {
      return Options{Options::Command::print, app_.help()};
    } catch (const CLI::ExtrasError&) {
      return Error{fmt::format("'{}' is no command or option; 'dnstrace --help' lists them",
                               app_.remaining(true).at(0))};
    } catch (const CLI::ParseError& error) {
      return Error{error.what()};
    }
    return finish();
  }

 private:
  Result<Options> finish() {
    if (explain_->parsed()) {
      const auto text = explain(cause_, options_.json);
      if (!text) return text.error();
      return Options{Options::Command::print, *text};
    }
    if (doctor_->parsed()) options_.command = Options::Command::doctor;
    if (doctor_->parsed() && !options_.child.empty()) return Error{"doctor runs no command"};
    if (options_.analysis.probe_targets.size() > CaptureSettings::kMostProbeTargets) {
      return Error{fmt::format("--probe: at most {} can be given", CaptureSettings::kMostProbeTargets)};
    }
    if (options_.capture.attach == AttachMode::fentry && !options_.capture.btf_file.empty()) {
      return Error{"--attach fentry needs the kernel's own BTF, so it cannot be used with --btf"};
    }
    if (!dns_ports_.empty()) options_.capture.dns_ports = dns_ports_;
    options_.capture.probe_targets = options_.analysis.probe_targets;
    options_.analysis.all_hops = options_.hops;
    options_.analysis.all_exchanges = options_.all;
    options_.capture.timeout = options_.analysis.timeout;
    return options_;
  }

  void add(CLI::App& command, const std::string& names, const std::string& value_name,
           const std::string& help, Setter set) {
    const std::string flag = names.substr(names.rfind("--"));
    const auto take = [flag, set = std::move(set)](const CLI::results_t& values) {
      for (const std::string& value : values) {
        if (const Status status = set(value); !status)
          throw CLI::ValidationError(flag, status.error().message);
      }
      return true;
    };
    command.add_option(names, take, help)->type_name(value_name)->take_all()->group(group_);
  }

  void add_flag(CLI::App& command, const std::string& names, bool& target, const std::string& help) {
    command
        .add_flag_callback(
            names, [&target] { target = true; }, help)
        ->group(group_);
  }

  void add_format_option(CLI::App& command) {
    add(command, "-o,--output", "text|json", "Format of the results",
        choice<bool>({{"text", false}, {"json", true}}, [this](bool json) { options_.json = json; }));
  }

  void add_output_options(CLI::App& command) {
    group_ = "Output";
    add_format_option(command);
    add(command, "--output-file", "FILE", "Write the results there", path_into(options_.output_file));
    add_flag(command, "--all", options_.all, "Print healthy exchanges too");
    add_flag(command, "--hops", options_.hops, "Print every hook crossed");
    add_flag(command, "--fail", options_.fail, "Exit 1 if any exchange failed");
    add(command, "--ready-file", "FILE", "Created once every hook is live", path_into(options_.ready_file));
  }

  void add_filter_options(CLI::App& command) {
    group_ = "Filters (repeats are OR, different filters AND)";
    Selection& selection = options_.selection;
    add(command, "--netns", "PATH", "Either end is in this network namespace", [&](const std::string& path) {
      const auto netns = Netns::open(path);
      if (netns) selection.namespaces.push_back(netns->inode());
      return status_of(netns);
    });
    add(command, "--name", "GLOB", "The name asked for",
        parsed([](const std::string& glob) { return glob.empty() ? std::nullopt : std::optional(glob); },
               append_to(selection.name_globs), "a name or a glob"));
    add(command, "--server", "ADDR", "The target or the backend",
        parsed(Endpoint::parse, append_to(selection.servers), "an IP address, with or without a port"));
    add(command, "--kind", "dns|probe", "One kind of exchange",
        choice<Kind>({{"dns", Kind::dns}, {"probe", Kind::probe}}, append_to(selection.kinds)));

    std::vector<std::pair<std::string, std::string>> causes;
    for (const CauseRule* rule : cause_catalogue()) causes.emplace_back(rule->id, rule->id);
    const Setter ignore = choice(causes, append_to(selection.ignored_causes));
    add(command, "--ignore", "CAUSE", "An expected failure, which --fail does not count",
        [ignore](const std::string& text) {
          if (text.find(':') == std::string::npos) return ignore(text);
          return Status(Error{fmt::format(
              "'{}' names a Kubernetes namespace, and this version does not know pods' names", text)});
        });
  }

  void add_tracing_options(CLI::App& command) {
    group_ = "Tracing";
    AnalysisSettings& analysis = options_.analysis;
    add(command, "--duration", "TIME", "Stop after this long", duration_into(options_.duration));
    add(command, "--timeout", "TIME", "How long an answer may take (5s)", duration_into(analysis.timeout));
    add(command, "--slow", "TIME", "What counts as a slow answer (1s)", duration_into(analysis.slow));
    const auto parse_port = [](const std::string& text) {
      const auto port = parse_number<uint16_t>(text);
      return port == 0 ? std::nullopt : port;
    };
    add(command, "--port", "N", "A DNS port (53)",
        parsed(parse_port, append_to(dns_ports_), "a port from 1 to 65535"));
    add(command, "--probe", "ADDR[:PORT]", "Follow TCP connections to it as probes",
        parsed(Endpoint::parse, append_to(analysis.probe_targets),
               "an address such as 10.0.0.1:80 or [fd00::1]:80"));
    add(command, "--dns-service", "ADDR", "The cluster's DNS address",
        parsed(Address::parse, append_to(analysis.dns_services), "an IP address"));
    add(command, "--pod-cidr", "CIDR", "The pods' address range",
        parsed(Prefix::parse, append_to(analysis.pod_prefixes), "a range such as 10.244.0.0/16"));
  }

  void add_mechanism_options(CLI::App& command) {
    group_ = "Mechanism";
    CaptureSettings& capture = options_.capture;
    add(command, "--node-netns", "PATH", "See only this namespace and its pods",
        path_into(options_.node_netns, [](const std::string& path) { return status_of(Netns::open(path)); }));
    add(command, "--attach", "MODE", "auto, fentry or kprobe",
        choice<AttachMode>(
            {{"auto", AttachMode::automatic}, {"fentry", AttachMode::fentry}, {"kprobe", AttachMode::kprobe}},
            [&](AttachMode mode) { capture.attach = mode; }));
    add(command, "--tc", "MODE", "auto, tcx, clsact or off",
        choice<TcMode>({{"auto", TcMode::automatic},
                        {"tcx", TcMode::tcx},
                        {"clsact", TcMode::clsact},
                        {"off", TcMode::off}},
                       [&](TcMode mode) { capture.tc = mode; }));
    add(command, "--btf", "FILE", "Type information, for a kernel that has none",
        path_into(capture.btf_file,
                  [](const std::string& path) { return status_of(KernelTypes::load(path)); }));

    std::vector<std::pair<std::string, std::string>> hooks{
        {std::string(kPageReading), std::string(kPageReading)}};
    for (const Hook& hook : all_hooks()) hooks.emplace_back(hook.name, hook.name);
    add(command, "--without", "HOOK", "Leave out a hook that doctor lists",
        choice(hooks, [&](const std::string& hook) { capture.without.insert(hook); }));
    const auto parse_size = [](const std::string& text) {
      const uint32_t kibibytes = parse_number<uint32_t>(text).value_or(0);
      const bool valid = std::has_single_bit(kibibytes) && kibibytes >= 64 && kibibytes <= 1 << 20;
      return valid ? std::optional(kibibytes << 10) : std::nullopt;
    };
    add(command, "--ring-size", "KIB", "Size of the event buffer (4096)",
        parsed(
            parse_size, [&](uint32_t bytes) { capture.ring_bytes = bytes; },
            "a power of two from 64 to 1048576"));
    add_flag(command, "-v,--verbose", options_.verbose, "Log details, the verifier's too");
  }

  CLI::App app_{kDescription, "dnstrace"};
  CLI::App* doctor_ = nullptr;
  CLI::App* explain_ = nullptr;
  std::string cause_;
  std::string group_;
  Options options_;
  std::vector<uint16_t> dns_ports_;
};

}  // namespace

Result<Options> parse_options(std::vector<std::string> arguments) {
  return Parser().parse(std::move(arguments));
}

}  // namespace dnstrace
