// Turns a block back into records. It trusts nothing in it.
#pragma once

#include <set>
#include <stdexcept>

#include "base/result.h"
#include "recording/records.h"

namespace dnstrace::recording {

class BlockDecoder {
 public:
  // The visitor may refuse a record by throwing std::runtime_error.
  Status decode(std::string_view block, Visitor& visitor);

 private:
  class Fields;
  struct Name {
    std::string_view text;  // in the block
    std::optional<std::string_view> interned;
  };

  std::vector<Name> names_;
  std::set<std::string_view> interned_;
};

}  // namespace dnstrace::recording
