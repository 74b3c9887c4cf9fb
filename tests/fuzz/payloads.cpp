// What other machines send: DNS, DNS over TCP, and HTTP.
#include "check/messages.h"
#include "correlate/dns_stream.h"
#include "model/dns_answers.h"
#include "model/http.h"
#include "target.h"

namespace dnstrace::fuzz {
namespace {

void dns(std::string_view input) {
  const Bytes bytes = bytes_in(input);
  const auto message = DnsMessage::parse(bytes);
  if (message && message->question) require_harmless(message->question->name);
  require(!message || message->is_reply || message->question);
  for (const DnsRecord& record : answers_in(input)) require_harmless(record.name);
  for (const bool ipv6 : {false, true}) require(!decode_answer(bytes, ipv6) || message);
}

// Segments may come in any order, overlap, and be captured only in part. Three bytes lead each, and say so.
void dns_stream(std::string_view input) {
  DnsStream stream;
  if (take_byte(input) % 2 == 0) stream.start_at_zero();
  int64_t offset = 0;
  int64_t read_until = 0;
  while (!input.empty()) {
    offset = std::max<int64_t>(offset + static_cast<int8_t>(take_byte(input)), 0);
    const uint8_t uncaptured = take_byte(input);
    const std::string_view captured = take(input, take_byte(input));
    const auto size = static_cast<uint32_t>(captured.size() + uncaptured);
    if (size == 0) stream.skip_uncaptured();
    for (const DnsStream::Framed& framed : stream.add(offset, size, bytes_in(captured))) {
      // A message that was given twice would be counted twice.
      require(read_until <= framed.begin && framed.begin < framed.end);
      read_until = framed.end;
    }
    offset += size;
  }
}

void dns_answers(std::string_view input) {
  std::vector<uint8_t> stream(input.begin(), input.end());
  size_t taken = 0;
  while (const auto message = take_message(stream)) taken += 2 + message->size();
  require(taken + stream.size() == input.size());
}

void http(std::string_view input) {
  if (const auto path = http_request_path(input)) require(contains(input, *path));
  if (const auto status = http_response_status(input)) require(*status >= 0 && *status <= 999);
  has_kubelet_user_agent(input);
}

const Target kDns("dns", 10000, dns);
const Target kDnsStream("dns-stream", 5000, dns_stream);
const Target kDnsAnswers("dns-answers", 5000, dns_answers);
const Target kHttp("http", 10000, http);

}  // namespace
}  // namespace dnstrace::fuzz
