// A value, or the reason why there is none.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace dnstrace {

struct Error {
  std::string message;
  int code = 0;             // an errno value, where one caused it
  bool is_callers = false;  // an option or a path that was given is at fault, and not the machine
};

// "WHAT: No such file or directory"
Error system_error(std::string_view what, int code);

template <typename T>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

using Status = Result<std::monostate>;

}  // namespace dnstrace
