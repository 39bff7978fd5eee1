// The names that programmers gave to C++ and Rust symbols.
#pragma once

#include <string>
#include <string_view>

namespace rootward {

// The function that a symbol belongs to: "ns::Class::method", without a parameter
// list, a Rust hash, or a compiler's suffix such as ".cold" or ".isra.0".
std::string demangle(std::string_view symbol);

// What tells a C++ function from its overloads, such as "(int, char const*) const". Empty for other symbols.
std::string parameters_of(std::string_view symbol);

// Removes the suffixes of a compiler's clones and fragments: "f.part.0.cold" is "f".
std::string_view without_clone_suffixes(std::string_view symbol);

}  // namespace rootward
