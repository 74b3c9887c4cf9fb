// What makes two failures the same.
#pragma once

#include "model/exchange.h"

namespace dnstrace {

// One fault fails many exchanges. They are taken for the same failure if they have one cause, and one command
// shows it for all of them. Every output that groups or counts failures starts from this.
struct FailureKey {
  bool ignored = false;
  std::string_view cause;
  std::string confirm;

  // Empty for an exchange that did not fail.
  static FailureKey of(const Exchange& exchange) {
    if (!exchange.finding) return {};
    return {exchange.ignored, exchange.finding->cause, exchange.finding->confirm};
  }

  auto operator<=>(const FailureKey&) const = default;
};

}  // namespace dnstrace
