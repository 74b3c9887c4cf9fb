// Pieces that the printers for people share.
#pragma once

#include "model/exchange.h"

namespace dnstrace {

constexpr std::string_view kRed = "1;31";
constexpr std::string_view kYellow = "33";
constexpr std::string_view kGreen = "32";
constexpr std::string_view kBold = "1";

inline std::string painted(bool colour, std::string_view style, const std::string& text) {
  return colour ? "\x1b[" + std::string(style) + "m" + text + "\x1b[0m" : text;
}

// "kube-system/kube-dns 10.96.0.10:53"
inline std::string server_name(const Party& server) {
  const std::string& name = server.service.empty() ? server.pod : server.service;
  return (name.empty() ? "" : printable(name) + " ") + server.endpoint.to_string();
}

}  // namespace dnstrace
