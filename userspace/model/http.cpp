#include "model/http.h"

#include "base/text.h"

namespace dnstrace {
namespace {

std::vector<std::string_view> words_of_first_line(std::string_view text) {
  return split(text.substr(0, text.find_first_of("\r\n")), " ");
}

}  // namespace

std::optional<std::string> http_request_path(std::string_view request) {
  const auto words = words_of_first_line(request);
  // A long path may push the version out of what was captured.
  if (words.size() < 2 || !words[1].starts_with('/')) return std::nullopt;
  if (words[0].find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string_view::npos) return std::nullopt;
  return std::string(words[1]);
}

std::optional<int> http_response_status(std::string_view response) {
  const auto words = words_of_first_line(response);
  if (words.size() < 2 || !words[0].starts_with("HTTP/1.") || words[1].size() != 3) return std::nullopt;
  return parse_number<uint16_t>(words[1]);
}

bool has_kubelet_user_agent(std::string_view request) {
  return request.find("\r\nUser-Agent: kube-probe/") != std::string_view::npos;
}

}  // namespace dnstrace
