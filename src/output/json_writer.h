// Streams JSON to an output.
#pragma once

#include <memory>
#include <type_traits>

#include "os/output_file.h"

namespace rootward {

// Strings may hold any bytes: what is not UTF-8 becomes U+FFFD. A newline
// follows each top-level value, so several of them make JSON Lines.
class JsonWriter {
 public:
  explicit JsonWriter(OutputFile& out);
  ~JsonWriter();

  JsonWriter& begin_object();
  JsonWriter& end_object();
  JsonWriter& begin_array();
  JsonWriter& end_array();
  JsonWriter& key(std::string_view name);
  JsonWriter& null();

  // A string, bool or number. A double with no fraction is written as an integer.
  template <class T>
  JsonWriter& value(const T& content) {
    if constexpr (std::is_same_v<T, bool>)
      return boolean(content);
    else if constexpr (std::is_floating_point_v<T>)
      return real(content);
    else if constexpr (std::is_signed_v<T>)
      return integer(content);
    else if constexpr (std::is_unsigned_v<T>)
      return natural(content);
    else
      return string(content);
  }

  template <class T>
  JsonWriter& field(std::string_view name, const T& content) {
    return key(name).value(content);
  }

 private:
  struct State;

  JsonWriter& boolean(bool content);
  JsonWriter& real(double content);
  JsonWriter& integer(i64 content);
  JsonWriter& natural(u64 content);
  JsonWriter& string(std::string_view content);
  JsonWriter& pass_on(bool written);

  std::unique_ptr<State> state_;
};

}  // namespace rootward
