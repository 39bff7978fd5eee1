// The names that programmers gave to C++ and Rust symbols.
#pragma once

#include <string>
#include <string_view>

namespace rootward {

// The function that a symbol belongs to: "ns::Class::method", without a parameter
// list, a Rust hash, or a compiler's suffix such as ".cold" or ".isra.0".
std::string demangle(std::string_view symbol);

}  // namespace rootward
