#include "app/options.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "app/help/completion.h"
#include "app/help/explain.h"
#include "app/help/man_page.h"
#include "base/lists.h"
#include "base/version.h"
#include "check/run.h"
#include "options/reader.h"
#include "options/values.h"

namespace dnstrace {
namespace {

constexpr const char* kDescription =
    "Says where and why a Kubernetes node loses DNS queries and kubelet probes.";
constexpr const char* kFooter =
    "With '-- COMMAND...', runs it once tracing is ready, and stops when its exchanges are settled.\n"
    "Exit status: 0 done, 1 failures found (--fail) or not found (--expect), 2 bad usage,\n"
    "3 cannot trace here, 4 inconclusive (--fail), 5 COMMAND failed.";
constexpr const char* kMainFooter =
    "On a broken node, begin with 'sudo dnstrace check'. With no command, it traces.\n"
    "'dnstrace COMMAND --help' lists a command's options.";

constexpr const char* kCheckFooter =
    "Exit status: 0 all works, 1 a check failed, 2 bad usage, 3 cannot enter the namespace, 4 inconclusive.";

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", program_version());
    app_.require_subcommand(0, 1);
    app_.footer(kMainFooter);
    CLI::App* trace = app_.add_subcommand("trace", "Watch the node (the default)")->footer(kFooter);
    for (CLI::App* command : {&app_, trace}) {
      add_output_options(*command);
      add_filter_options(*command);
      add_tracing_options(*command);
      add_recording_options(*command);
      add_mechanism_options(*command);
    }
    add_check_command();
    add_top_command();
    add_report_command();
    pods_ = add_small_command("pods", "List the node's pods, addresses and nameservers");
    add_format_option(*pods_);
    add_node_options(*pods_);
    doctor_ = add_small_command("doctor", "Show what this kernel and node let the tracer see");
    add_mechanism_options(*doctor_);
    explain_ = add_small_command("explain", "List the causes that dnstrace can name, or explain one");
    explain_->add_option("CAUSE", subject_, "A cause's id");
    add_format_option(*explain_);
    completion_ = add_small_command("completion", "Print a shell's completion script");
    completion_->add_option("bash|zsh|fish", subject_, "The shell")->required();
    manual_ = add_small_command("manual", "Print the man page, for 'man -l -'");
    export_ = add_small_command("export", "Print a --history folder, for the kubectl plugin");
    export_->add_option("FOLDER", options_.recordings, "Its files follow a line with their sizes")
        ->required();
    add(*export_, "--since", "WHEN", "Leave out the files that ended before then", given_.since);
    idle_ = add_small_command("idle", "Wait for a signal, to keep a pod for 'kubectl exec'");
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
      hide_trace_options();
      if (app_.get_subcommands().empty()) app_.get_formatter()->column_width(16);
      return Options{Options::Command::help, app_.help()};
    } catch (const CLI::ExtrasError&) {
      return unknown_word(app_.remaining(true).at(0));
    } catch (const CLI::ParseError& error) {
      return Error{error.what()};
    }
    return finish();
  }

 private:
  CLI::App* add_small_command(const std::string& name, const std::string& help) {
    return app_.add_subcommand(name, help)->footer("");
  }

  std::vector<CLI::Option*> trace_options() {
    return app_.get_options([this](CLI::Option* option) {
      return option != app_.get_help_ptr() && option != app_.get_version_ptr();
    });
  }

  // They are taken without the word `trace` too, and listed only with it. This comes after parsing, since
  // CLI11 leaves a hidden option's name out of its messages.
  void hide_trace_options() {
    for (CLI::Option* option : trace_options()) option->group("");
  }

  Result<std::string> help_text() const {
    if (explain_->parsed()) return explain(subject_, options_.format == Options::Format::json);
    if (manual_->parsed()) return man_page(outline_of(app_));
    const std::string shell = lower_case(subject_);
    if (shell == "bash") return bash_completion(outline_of(app_));
    if (shell == "zsh") return zsh_completion(outline_of(app_));
    if (shell == "fish") return fish_completion(outline_of(app_));
    return Error{fmt::format("there is no completion for '{}'; choose bash, zsh or fish", subject_)};
  }

  Error unknown_word(const std::string& word) {
    if (const std::vector<CLI::App*> named = app_.get_subcommands(); !named.empty())
      return {fmt::format("'{0}' is no option of {1}; 'dnstrace {1} --help' lists them", word,
                          named.front()->get_name())};
    std::vector<std::string> commands{"--version", "--help"};
    for (const CLI::Option* option : trace_options()) {
      if (word.starts_with("--") && !option->get_lnames().empty())
        commands.push_back("--" + option->get_lnames().front());
    }
    for (const CLI::App* command : app_.get_subcommands({})) commands.push_back(command->get_name());
    std::vector<std::string> near =
        word.size() > 2 ? near_matches(word, commands) : std::vector<std::string>();
    if (app_.get_option_no_throw("--" + word) != nullptr) near = {"--" + word};
    return {
        fmt::format("'{}' is no command or option; {}", word,
                    near.empty() ? "'dnstrace --help' lists them" : "did you mean '" + near.front() + "'?")};
  }

  Result<Options> finish() {
    if (explain_->parsed() || completion_->parsed() || manual_->parsed()) {
      hide_trace_options();
      const auto text = help_text();
      if (!text) return text.error();
      const bool is_prose = explain_->parsed() && options_.format != Options::Format::json;
      return Options{is_prose ? Options::Command::help : Options::Command::print, *text};
    }
    using enum Options::Command;
    for (const auto& [command, id] : {std::pair{check_, check},
                                      {top_, top},
                                      {report_, report},
                                      {pods_, pods},
                                      {doctor_, doctor},
                                      {export_, export_history},
                                      {idle_, idle}}) {
      if (!command->parsed()) continue;
      if (!options_.child.empty()) return Error{command->get_name() + " runs no command"};
      if (!app_.parse_order().empty() && id != doctor)
        return Error{fmt::format("put '{}' before its options", command->get_name())};
      options_.command = id;
    }
    if (!options_.sizes_in_input.empty() && !holds(options_.recordings, "-"))
      return Error{"--part splits standard input, so a FILE must be -"};
    if (!dns_ports_.empty()) given_.ports = dns_ports_;
    given_.timeout = timeout_.value_or(check_->parsed() ? CheckRun::kUsualTimeout : given_.timeout);
    if (given_.output_file == "-") given_.output_file.clear();
    given_.output = options_.format != Options::Format::json ? "text"
                    : options_.fold                          ? "folded-json"
                                                             : "json";
    given_.shares_terminal = !options_.child.empty();
    if (given_.cluster_file == "-" && top_->parsed())
      return Error{"--cluster-file: top reads keys from standard input"};
    return options_;
  }

  void add(CLI::App& command, const std::string& names, const std::string& value_name,
           const std::string& help, Setter set) {
    const std::string flag = names.substr(names.rfind("--"));
    const auto take = [&command, flag, value_name, set = std::move(set)](const CLI::results_t& values) {
      for (const std::string& value : values) {
        // As when a script's variable is empty.
        if (value.starts_with('-') &&
            command.get_option_no_throw(value.substr(0, value.find('='))) != nullptr)
          throw CLI::ValidationError(
              flag, fmt::format("its {} is missing, since {} is an option", value_name, value));
        if (const Status status = set(value); !status)
          throw CLI::ValidationError(flag, status.error().message);
      }
      return true;
    };
    command.add_option(names, take, help)->type_name(value_name)->take_all()->group(group_);
  }

  // These two are for what the library reads.
  void add(CLI::App& command, const std::string& names, const std::string& value_name,
           const std::string& help, std::vector<std::string>& values) {
    add(command, names, value_name, help, [&values](const std::string& text) {
      values.push_back(text);
      return Status();
    });
  }

  void add(CLI::App& command, const std::string& names, const std::string& value_name,
           const std::string& help, std::string& value) {
    add(command, names, value_name, help, [&value](const std::string& text) {
      value = text;
      return text.empty() ? Error{"it cannot be empty"} : Status();
    });
  }

  void add_flag(CLI::App& command, const std::string& names, bool& target, const std::string& help) {
    command
        .add_flag_callback(
            names, [&target] { target = true; }, help)
        ->group(group_);
  }

  void add_format_option(CLI::App& command) {
    using enum Options::Format;
    group_ = "Output";
    std::vector<std::pair<std::string, Options::Format>> formats{{"text", text}, {"json", json}};
    if (&command == check_ || &command == report_) formats.emplace_back("junit", junit);
    if (&command == report_) formats.insert(formats.end(), {{"html", html}, {"pcapng", pcapng}});
    std::string names;
    for (const auto& format : formats) names += (names.empty() ? "" : "|") + format.first;
    add(command, "-o,--output", names, "Format of the results",
        choice(formats, [this](Options::Format format) { options_.format = format; }));
  }

  void add_check_command() {
    check_ = app_.add_subcommand("check", "Send test queries and probes, and say why any fail");
    check_->footer(kCheckFooter);
    check_->add_option("NAME", options_.names,
                       "Names to ask for (one of the cluster's, and one from upstream)");
    group_ = "From where (a sample of the node's pods), and to where";
    add_pod_options(*check_, "From this pod", "From a sample of this namespace's pods");
    add(*check_, "--netns", "PATH", "From this network namespace", given_.netns);
    add(*check_, "--server", "ADDR[:PORT]", "Ask this server, in place of resolv.conf's", given_.servers);
    add_output_options(*check_);
    group_ = "Verdicts";
    add_ignore_option(*check_);
    add_verdict_options(*check_, "2s");
    add_developer_options(*check_);
    add_mechanism_options(*check_);
  }

  void add_top_command() {
    top_ = add_small_command("top", "Show incidents, pods and backends live");
    top_->footer(
        "Keys: up and down choose a line, Enter shows its last failure's path, Esc goes back, q quits.");
    add_filter_options(*top_);
    group_ = "Tracing";
    add_target_options(*top_);
    add_mechanism_options(*top_);
  }

  void add_output_options(CLI::App& command) {
    add_format_option(command);
    add(command, "--output-file", "FILE", "Write the results there", given_.output_file);
    add_flag(command, "--all", given_.all,
             &command == check_ ? "List every check" : "Print healthy exchanges too");
    add_flag(command, "--hops", given_.hops, "Print every hook crossed");
    if (&command == check_) return;
    add_flag(command, "--fold", options_.fold,
             "In JSON, print each kind of failure once, and then 'repeat' records with counts");
    add_flag(command, "--fail", options_.fail, "Exit 1 if any exchange failed");
    if (&command == report_) return;
    add(command, "--ready-file", "FILE", "Created once every hook is live", path_into(options_.ready_file));
  }

  void add_pod_options(CLI::App& command, const std::string& pod_help, const std::string& namespace_help) {
    add(command, "--pod", "NS/NAME", pod_help + "; may be a glob", given_.pods);
    add(command, "-n,--namespace", "NS", namespace_help, given_.namespaces);
  }

  void add_ignore_option(CLI::App& command) {
    add(command, "--ignore", "CAUSE[:NS]", "A failure that is meant, and does not count", given_.ignore);
    if (&command != top_)
      add(command, "--expect", "CAUSE[:NS]", "The same, and exit 1 unless it happens", given_.expect);
  }

  void add_filter_options(CLI::App& command) {
    group_ = "Filters (repeats and lists such as a,b are OR, different filters AND)";
    add_pod_options(command, "Either end is this pod", "Either end is a pod of this namespace");
    add(command, "--netns", "PATH", "Either end is in this network namespace", given_.netns);
    if (&command != report_)
      add(command, "--not-netns", "PATH", "Neither end is in this network namespace", given_.not_netns);
    add(command, "--name", "GLOB", "The name asked for", given_.names);
    add(command, "--server", "ADDR[:PORT]", "The target or the backend", given_.servers);
    add(command, "--kind", "dns|probe", "One kind of exchange", given_.kinds);
    if (&command == report_) {
      add(command, "--cause", "CAUSE[:NS]", "It failed with this cause", given_.causes);
      add(command, "--since", "WHEN", "It began then or later: 10:42, '2026-03-14 10:42' or '2h ago'",
          given_.since);
      add(command, "--until", "WHEN", "It began then or earlier", given_.until);
    }
    add_ignore_option(command);
  }

  void add_cluster_option(CLI::App& command) {
    add(command, "--cluster-file", "FILE", "Names, from 'kubectl get pods,services,nodes -A -o json'",
        given_.cluster_file);
  }

  void add_verdict_options(CLI::App& command, const std::string& default_timeout) {
    add(command, "--timeout", "TIME", "How long an answer may take (" + default_timeout + ")",
        duration_into(timeout_));
    add(command, "--slow", "TIME", "What counts as a slow answer (1s)", duration_into(given_.slow));
    add(command, "--dns-service", "ADDR", "The cluster's DNS address, in place of the kubelet's",
        given_.dns_services);
    add(command, "--pod-cidr", "CIDR", "The pods' address range", given_.pod_cidrs);
    add_cluster_option(command);
  }

  void add_tracing_options(CLI::App& command) {
    group_ = "Tracing";
    add(command, "--duration", "TIME", "Stop after this long", duration_into(options_.duration));
    add_flag(command, "--until-eof", options_.until_eof, "Stop when standard input ends");
    add_flag(command, "--standby", given_.standby, "Watch only sockets and drops until something fails");
    add(command, "--awake-for", "TIME", "How long to trace everything after a failure, at least (30s)",
        given_.awake_for);
    add_target_options(command);
    add_developer_options(command);
  }

  void add_target_options(CLI::App& command) {
    const auto parse_port = [](const std::string& text) { return parse_number<uint16_t>(text); };
    add(command, "--port", "N", "A DNS port (53)",
        listed(parsed(parse_port, append_to(dns_ports_), "a port from 1 to 65535")));
    add(command, "--probe", "ADDR[:PORT]", "Follow TCP connections to it as probes", given_.probes);
    add_verdict_options(command, "5s");
  }

  void add_developer_options(CLI::App& command) {
    add(command, "--hook", "FUNCTION", "Add a hop at this kernel function, which must take an sk_buff",
        given_.hooks);
    add_flag(command, "--stack", given_.stack, "Give the kernel's stack at a drop");
  }

  void add_recording_options(CLI::App& command) {
    group_ = "Recording and metrics";
    add(command, "-w,--write", "FILE", "Record for 'dnstrace report'; - is standard output", given_.write);
    add(command, "--history", "FOLDER", "Record there, after what earlier traces left, and drop the oldest",
        given_.history);
    add(command, "--max-size", "SIZE", "Of FOLDER, or of FILE and the older FILE.1 to FILE.3 (1G)",
        given_.max_size);
    add_flag(command, "--failures-only", given_.failures_only, "Record only totals of what is healthy");
    add(command, "--metrics", "HOST:PORT", "Serve Prometheus metrics at /metrics", given_.metrics);
  }

  void add_report_command() {
    report_ = app_.add_subcommand("report", "Read recordings, of one node or of several");
    report_->footer(
        "Exit status: 0 done, 1 failures found (--fail), 2 bad usage or a bad file, 4 inconclusive "
        "(--fail).");
    report_
        ->add_option("FILE", options_.recordings,
                     "From 'dnstrace -w', or a --history folder; - is standard input")
        ->required();
    add_output_options(*report_);
    add_flag(*report_, "--state", options_.state, "Print the node's state that was kept with failures");
    add_filter_options(*report_);
    group_ = "Several nodes";
    add_cluster_option(*report_);
    add(*report_, "--max-skew", "TIME", "How far apart clocks may be where no exchange shows it (10s)",
        duration_into(given_.max_skew));
    add(*report_, "--missing-node", "NAME", "A node whose recording could not be had",
        options_.missing_nodes);
    add(*report_, "--part", "BYTES", "Standard input holds several recordings, and the next is this long",
        parsed([](const std::string& text) { return parse_size(text); }, append_to(options_.sizes_in_input),
               "a number of bytes"));
  }

  void add_node_options(CLI::App& command) {
    group_ = "Mechanism";
    add(command, "--node-netns", "PATH", "See only this namespace and its pods", given_.node_netns);
    add(command, "--node-name", "NAME", "The node's name in the results (the host name)", given_.node_name);
    add(command, "--host-root", "FOLDER", "Where the host's files are (process 1's root)", given_.host_root);
  }

  void add_mechanism_options(CLI::App& command) {
    add_node_options(command);
    add(command, "--attach", "auto|fentry|kprobe", "How functions are hooked", given_.attach);
    add(command, "--tc", "auto|tcx|clsact|off", "How devices are hooked", given_.tc);
    add(command, "--btf", "FILE", "Type information, for a kernel that has none", given_.btf);
    add(command, "--without", "HOOK", "Leave out a hook that doctor lists", given_.without);
    add(command, "--ring-size", "KIB", "Size of the event buffer (4096; 1024 with --standby)",
        given_.ring_size);
    add_flag(command, "-v,--verbose", options_.verbose, "Log details, the verifier's too");
  }

  CLI::App app_{kDescription, "dnstrace"};
  CLI::App* check_ = nullptr;
  CLI::App* top_ = nullptr;
  CLI::App* report_ = nullptr;
  CLI::App* pods_ = nullptr;
  CLI::App* export_ = nullptr;
  CLI::App* idle_ = nullptr;
  CLI::App* doctor_ = nullptr;
  CLI::App* explain_ = nullptr;
  CLI::App* completion_ = nullptr;
  CLI::App* manual_ = nullptr;
  std::string subject_;  // a cause or a shell
  std::string group_;
  Options options_;
  ReportOptions& given_ = options_.given;
  std::vector<uint16_t> dns_ports_;
  std::optional<Duration> timeout_;
};

}  // namespace

Result<Options> parse_options(std::vector<std::string> arguments) {
  return Parser().parse(std::move(arguments));
}

}  // namespace dnstrace
