// libFuzzer targets. DNSTRACE_FUZZ names the one to run; without it they are listed.
#include <cstdio>
#include <cstdlib>

#include "analysis/dns_stream.h"
#include "model/http.h"
#include "model/resolv_conf.h"
#include "node/pods/runtime_files.h"
#include "node/proc_net.h"
#include "output/html/html_printer.h"
#include "output/json_printer.h"
#include "output/junit.h"
#include "output/pcapng_printer.h"
#include "recording/block_decoder.h"

namespace dnstrace {
namespace {

Bytes bytes_of(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

void require_harmless(const std::string& output) {
  if (contains(output, "\x1b")) std::abort();
}

// What a block decodes to must be fit for every printer.
struct Printing : recording::Visitor {
  TextPrinter text{{.all_hops = true}};
  JsonPrinter json{{"node", true}};
  HtmlPrinter html{"node"};
  JunitPrinter junit{"node", {}};
  std::array<Printer*, 4> printers{&text, &json, &html, &junit};
  Summary summary;

  void on_exchange(Exchange&& exchange, recording::Purpose /*purpose*/) override {
    summary.add(exchange);
    PcapngPrinter().exchange(exchange);
    for (Printer* printer : printers) require_harmless(printer->exchange(exchange));
  }
  void on_change(NodeChange&& change) override {
    for (Printer* printer : printers) require_harmless(printer->change(change));
  }
  void on_recovery(Recovery&& recovery) override {
    for (Printer* printer : printers) require_harmless(printer->recovery(recovery));
  }
  void on_state(StateListing&& listing) override {
    for (Printer* printer : printers) require_harmless(printer->state(listing));
  }
  void on_progress(recording::Progress&& progress) override {
    for (const HealthyTotals& totals : progress.left_out) summary.add(totals);
  }
};

void recording_block(std::string_view input) {
  Printing printing;
  if (!recording::BlockDecoder(true).decode(input, printing)) return;
  for (Printer* printer : printing.printers) require_harmless(printer->summary(printing.summary, 1h));
}

void dns(std::string_view input) {
  const auto message = DnsMessage::parse(bytes_of(input));
  if (message && message->question) require_harmless(message->question->name);
  DnsStream stream;
  stream.start_at_zero();
  // The first byte says where it is cut into segments.
  const size_t piece = input.empty() ? 1 : 1 + static_cast<uint8_t>(input[0]);
  for (size_t offset = 1; offset < input.size(); offset += piece) {
    const std::string_view segment = input.substr(offset, piece);
    stream.add(static_cast<int64_t>(offset) - 1, segment.size(), bytes_of(segment));
  }
}

void http(std::string_view input) {
  http_request_path(input);
  http_response_status(input);
  has_kubelet_user_agent(input);
}

void pod_files(std::string_view input) {
  const ResolvConf conf = ResolvConf::parse(input, "file");
  conf.names_to_try(conf.cluster_domain());
  parse_cgroups(input);
  parse_log_name(input);
  if (parse_cni_result(input) && !parse_bundle(input)) std::abort();
}

void small_texts(std::string_view input) {
  require_harmless(printable(input));
  parse_duration(input);
  Prefix::parse(input);
  parse_ipvs_services(input);
  const auto endpoint = Endpoint::parse(input);
  if (endpoint && endpoint->port != 0 && Endpoint::parse(endpoint->to_string()) != endpoint) std::abort();
}

using Target = void (*)(std::string_view);
constexpr std::array<std::pair<std::string_view, Target>, 5> kTargets{{{"recording", recording_block},
                                                                       {"dns", dns},
                                                                       {"http", http},
                                                                       {"pod-files", pod_files},
                                                                       {"small-texts", small_texts}}};

Target chosen_target() {
  const char* wanted = std::getenv("DNSTRACE_FUZZ");
  for (const auto& [name, target] : kTargets) {
    if (wanted != nullptr && name == wanted) return target;
  }
  for (const auto& [name, target] : kTargets) std::printf("%s\n", std::string(name).c_str());
  std::fflush(stdout);
  std::_Exit(wanted == nullptr ? 0 : 2);
}

}  // namespace
}  // namespace dnstrace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const dnstrace::Target kTarget = dnstrace::chosen_target();
  kTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}
