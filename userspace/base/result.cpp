#include "base/result.h"

#include <system_error>

namespace dnstrace {

Error system_error(std::string_view what, int code) {
  return {std::string(what) + ": " + std::generic_category().message(code), code};
}

}  // namespace dnstrace
