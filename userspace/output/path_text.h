// An exchange's path in words.
#pragma once

#include "model/exchange.h"

namespace dnstrace {

struct PathLine {
  Duration offset{};
  std::string place;  // safe for a terminal
  bool marks_loss = false;
  std::string words;
};

// With `every_hook`, each hop with its function, device, mark and tuple; otherwise what a reader needs.
std::vector<PathLine> describe_path(const Exchange& exchange, bool every_hook);
// "shop/cart -> cali1a2b -> DNAT to 10.244.2.9:53 -> x filter/FORWARD". Empty if no hop was seen.
std::string path_in_brief(const Exchange& exchange);

}  // namespace dnstrace
