#include "binary/demangle.h"

#include <cstddef>

// Keeps libiberty from declaring its own basename().
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef HAVE_DECL_BASENAME

namespace rootward {
namespace {

// libiberty's parser takes about 100 bytes of stack for each byte of the symbol.
constexpr std::size_t kLongestMangledName = 16384;

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Removes the suffixes of a compiler's clones and fragments: "f.part.0.cold" is "f".
std::string_view without_clone_suffixes(std::string_view name) {
  constexpr std::string_view kKinds[] = {"cold", "part", "isra",   "constprop",  "lto_priv",
                                         "llvm", "warm", "__uniq", "localalias", "specialized"};
  for (bool removed = true; removed;) {
    removed = false;
    std::size_t dot = name.rfind('.');
    if (dot == std::string_view::npos || dot == 0) break;
    const bool numbered = all_digits(name.substr(dot + 1));
    const std::string_view stem = numbered ? name.substr(0, dot) : name;
    dot = stem.rfind('.');
    if (dot == std::string_view::npos || dot == 0) break;
    for (const std::string_view kind : kKinds) {
      // Go's "main.part" is a function.
      if (stem.substr(dot + 1) != kind || !(numbered || kind == "cold" || kind == "localalias")) continue;
      name = stem.substr(0, dot);
      removed = true;
    }
  }
  return name;
}

}  // namespace

std::string demangle(std::string_view symbol) {
  std::string name(without_clone_suffixes(symbol));
  if (!(name.starts_with("_Z") || name.starts_with("_R")) || name.size() > kLongestMangledName) return name;

  std::string plain;
  const auto append = [](const char* text, std::size_t size, void* to) {
    static_cast<std::string*>(to)->append(text, size);
  };
  // Rust's legacy symbols are valid C++ ones too.
  if (rust_demangle_callback(name.c_str(), 0, append, &plain) != 0) return plain;
  plain.clear();
  if (cplus_demangle_v3_callback(name.c_str(), DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append, &plain) != 0)
    return plain;
  return name;
}

}  // namespace rootward
