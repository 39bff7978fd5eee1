// The names that programmers gave to C++, Rust, D and Ada symbols.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rootward {

// The function that a symbol belongs to: "ns::Class::method", without a parameter
// list, a Rust hash, or a compiler's suffix such as ".cold" or ".isra.0".
std::string demangle(std::string_view symbol);

// Whether `symbol` begins as those do that demangle() knows, which a C program may not define.
bool looks_mangled(std::string_view symbol);

// "pkg.proc" for "pkg__proc". Many C symbols would pass, so demangle() does not try this.
std::optional<std::string> demangle_ada(std::string_view symbol);

// What tells a C++ or D function from its overloads, such as "(int, char const*) const". Empty for other
// symbols.
std::string parameters_of(std::string_view symbol);

// Removes the suffixes of a compiler's clones and fragments: "f.part.0.cold" is "f".
std::string_view without_clone_suffixes(std::string_view symbol);

}  // namespace rootward
