#include "dataplane/service_comment.h"

#include "base/text.h"

namespace dnstrace {
namespace {

bool is_service_name(std::string_view text) {
  return text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_./:") == std::string_view::npos &&
         contains(text, "/") && text.front() >= 'a' && text.back() != '/';
}

}  // namespace

void read_service_name(const std::vector<std::string>& comments, Service& service) {
  for (const std::string_view comment : comments) {
    const std::string_view word = comment.substr(0, comment.find(' '));
    if (!service.name.empty() || !is_service_name(word)) continue;
    const size_t colon = word.find(':');
    service.name = word.substr(0, colon);
    service.port_name = colon == std::string_view::npos ? "" : word.substr(colon + 1);
  }
}

}  // namespace dnstrace
