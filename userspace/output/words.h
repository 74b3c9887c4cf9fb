// Pieces that the printers for people share.
#pragma once

#include "model/summary.h"

namespace dnstrace {

constexpr std::string_view kRed = "1;31";
constexpr std::string_view kYellow = "33";
constexpr std::string_view kGreen = "32";
constexpr std::string_view kBold = "1";

inline std::string painted(bool colour, std::string_view style, const std::string& text) {
  return colour ? "\x1b[" + std::string(style) + "m" + text + "\x1b[0m" : text;
}

// All of these are safe for a terminal, but for the subject.

// "kube-system/kube-dns 10.96.0.10:53"
std::string server_name(const Party& server);
// "shop/cart (java)"
std::string client_name(const Party& client);
// "shop/cart", "the node"
std::string short_name(const Party& client);
// "DROPPED", "answered"
std::string title_of(const Exchange& exchange);
// "A redis.shop", "probe /ready"
std::string subject_of(const Exchange& exchange);
// The target, and the backend if it is another.
std::string route_of(const Exchange& exchange);
// "10.96.7.7, web.shop", or nothing.
std::string answers_of(const Exchange& exchange);
std::string words_of(const NodeChange& change);
// "a, b and c"
std::string listed_with_and(std::vector<std::string> items);
// What a summary says besides its numbers, each with its label: "not seen", "advice" and "expected".
std::vector<std::pair<std::string_view, std::string>> remarks_of(const Summary& summary);
// "+14us"
std::string format_offset(Duration offset);
// " (2 bad answers)", or nothing.
std::string bad_answers_of(const BackendTotals& backend);
std::string totals_of(const Summary& summary);

}  // namespace dnstrace
