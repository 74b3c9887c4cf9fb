// The little of HTTP/1 that a probe's verdict needs.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dnstrace {

// Each takes the first bytes of a stream, and gives nothing if they are not HTTP/1.
std::optional<std::string> http_request_path(std::string_view request);
std::optional<int> http_response_status(std::string_view response);

bool has_kubelet_user_agent(std::string_view request);

}  // namespace dnstrace
