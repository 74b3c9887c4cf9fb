// Turns the kernel's names for a drop into a DropKind, so that no other code has to know those names.
#pragma once

#include <map>
#include <span>

#include "model/event.h"

namespace dnstrace {

// Both are globs. The reason lacks its prefix, SKB_DROP_REASON_, and is empty where the kernel gave none.
struct DropPattern {
  const char* reason;
  const char* function;
  DropKind kind;
};

// The first row that fits decides.
std::span<const DropPattern> drop_table();

// Remembers its answers, since an outage asks the same thing thousands of times a second.
class DropClassifier {
 public:
  // Sets the hop's `drop_kind` and `has_reason`. The texts of its function and reason must outlive the
  // classifier.
  void classify(Hop& drop);

 private:
  std::map<std::pair<std::string_view, std::string_view>, DropKind> known_;
};

}  // namespace dnstrace
