// Turns a block back into records. It trusts nothing in it.
#pragma once

#include <set>
#include <stdexcept>

#include "base/result.h"
#include "recording/records.h"

namespace dnstrace::recording {

class BlockDecoder {
 public:
  // Without `healthy_paths`, exchanges that did not fail come without their places, hops and frames, which is
  // faster.
  explicit BlockDecoder(bool healthy_paths) : healthy_paths_(healthy_paths) {}

  // The visitor may refuse a record by throwing std::runtime_error.
  Status decode(std::string_view block, Visitor& visitor);

 private:
  class Fields;
  struct Name {
    std::string_view text;  // in the block
    std::optional<std::string_view> interned;
  };

  bool healthy_paths_;
  std::vector<Name> names_;
  std::set<std::string_view> interned_;
};

}  // namespace dnstrace::recording
