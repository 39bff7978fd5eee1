// Failures that a user must hear about: what went wrong, and what to do.
#pragma once

#include <optional>
#include <string>
#include <utility>

namespace rootward {

struct Error {
  std::string message;    // The cause, without a full stop.
  std::string remedy{};   // What to do about it; may span lines.
  bool is_usage = false;  // The command line is at fault.
};

Error usage_error(std::string message, std::string remedy = {});

// "WHAT: <the text of errno value `code`>".
Error system_error(const std::string& what, int code, std::string remedy = {});

template <class T = void>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return value_.has_value(); }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }
  const Error& error() const { return *error_; }

 private:
  std::optional<T> value_;
  std::optional<Error> error_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_.has_value(); }
  const Error& error() const { return *error_; }

 private:
  std::optional<Error> error_;
};

}  // namespace rootward

// Returns from the calling function if `expression` failed.
#define RW_TRY(expression)                         \
  do {                                             \
    if (auto rw_tried = (expression); !rw_tried) { \
      return rw_tried.error();                     \
    }                                              \
  } while (false)

// RW_ASSIGN(auto fd, open_for_reading(path)): the value, or a return on failure.
#define RW_ASSIGN(target, expression) RW_ASSIGN_VIA(RW_JOIN(rw_result_, __LINE__), target, expression)
#define RW_JOIN(a, b) RW_JOIN_EXPANDED(a, b)
#define RW_JOIN_EXPANDED(a, b) a##b
#define RW_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                     \
  if (!result) return result.error();             \
  target = std::move(*result)
