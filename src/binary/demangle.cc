#include "binary/demangle.h"

#include <csetjmp>
#include <cstddef>

// Keeps libiberty from declaring its own basename().
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef HAVE_DECL_BASENAME

namespace rootward {
namespace {

// libiberty's parser takes about 100 bytes of stack for each byte of the symbol.
constexpr std::size_t kLongestMangledName = 16384;
constexpr std::size_t kLongestPlainName = 1 << 18;

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// A short symbol can stand for gigabytes of text, by referring back to its own
// parts. libiberty cannot be told to stop, but holds nothing that a jump out of it would leak.
struct DemangledText {
  using Demangler = int(const char*, int, demangle_callbackref, void*);

  bool fill(Demangler* demangler, const std::string& name, int options) {
    text.clear();
    if (setjmp(too_long) != 0) return false;
    return demangler(name.c_str(), options, append, this) != 0;
  }

  static void append(const char* piece, std::size_t size, void* to) {
    auto& self = *static_cast<DemangledText*>(to);
    if (self.text.append(piece, size).size() > kLongestPlainName) std::longjmp(self.too_long, 1);
  }

  std::string text;
  std::jmp_buf too_long;
};

}  // namespace

std::string_view without_clone_suffixes(std::string_view symbol) {
  std::string_view name = symbol;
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

std::string demangle(std::string_view symbol) {
  std::string name(without_clone_suffixes(symbol));
  if (!(name.starts_with("_Z") || name.starts_with("_R")) || name.size() > kLongestMangledName) return name;
  DemangledText plain;
  // Rust's legacy symbols are valid C++ ones too.
  if (plain.fill(rust_demangle_callback, name, 0) ||
      plain.fill(cplus_demangle_v3_callback, name, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT))
    return std::move(plain.text);
  return name;
}

std::string parameters_of(std::string_view symbol) {
  if (!symbol.starts_with("_Z") || symbol.size() > kLongestMangledName) return "";
  DemangledText full;
  if (!full.fill(cplus_demangle_v3_callback, std::string(symbol.substr(0, symbol.find('.'))),
                 DMGL_PARAMS | DMGL_RET_DROP | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT))
    return "";
  // The list is the last group in parentheses, and only qualifiers such as "const &" follow it.
  const std::size_t end = full.text.rfind(')');
  if (end == std::string::npos || full.text.find(':', end) != std::string::npos) return "";
  for (std::size_t at = end + 1, depth = 0; at-- > 0;) {
    if (full.text[at] == ')') ++depth;
    if (full.text[at] == '(' && --depth == 0) return full.text.substr(at);
  }
  return "";
}

}  // namespace rootward
