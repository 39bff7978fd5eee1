#include "binary/demangle.h"

#include <csetjmp>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <utility>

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

std::optional<std::string> take_text(char* text) {
  const std::unique_ptr<char, void (*)(void*)> owned(text, std::free);
  return owned ? std::optional<std::string>(owned.get()) : std::nullopt;
}

// Where the last group in parentheses begins, if only qualifiers such as "const &" follow it.
std::size_t start_of_parameters(std::string_view text) {
  const std::size_t end = text.rfind(')');
  if (end == std::string_view::npos || text.find_first_of(":.", end) != std::string_view::npos)
    return text.size();
  for (std::size_t at = end + 1, depth = 0; at-- > 0;) {
    if (text[at] == ')') ++depth;
    // In D, "!(" begins the arguments of a template.
    if (text[at] == '(' && --depth == 0)
      return at > 0 && text[at - 1] == '!' && !text.substr(0, at).ends_with("operator!") ? text.size() : at;
  }
  return text.size();
}

bool is_d_symbol(std::string_view symbol) {
  return symbol == "_Dmain" || (symbol.starts_with("_D") && all_digits(symbol.substr(2, 1)));
}

// libiberty's parser for D can be neither limited nor stopped. Its work may double with each nested template
// or function type, which it parses twice if its first guess fails, and with every two references back.
bool is_cheap_d_symbol(std::string_view symbol) {
  constexpr unsigned kMostHalfDoublings = 36;
  unsigned half_doublings = 0;
  bool follows_name = false;
  for (std::size_t at = 0; at < symbol.size(); ++at) {
    const char letter = symbol[at];
    if (letter == 'Q' || (letter >= '0' && letter <= '9')) follows_name = true;
    if (std::string_view("FUWVRY").find(letter) != std::string_view::npos &&
        std::exchange(follows_name, false))
      half_doublings += 2;
    if (letter == 'S' && all_digits(symbol.substr(at + 1, 2))) half_doublings += 2;
    if (letter != 'Q') continue;
    // The distance is in base 26, with the last digit in lower case. A reference to a name holds no others.
    std::size_t distance = 0;
    std::size_t next = at + 1;
    for (; next < symbol.size() && symbol[next] >= 'A' && symbol[next] <= 'Z' && distance <= at; ++next)
      distance = distance * 26 + (symbol[next] - 'A');
    if (next < symbol.size()) distance = distance * 26 + (symbol[next] - 'a');
    if (distance > at || !all_digits(symbol.substr(at - distance, 1))) ++half_doublings;
  }
  return half_doublings <= kMostHalfDoublings && symbol.size() <= 2048;
}

// The names up to the first template, as in "std.algorithm.sorting.sort!(...)".
std::optional<std::string> outline_of_d_symbol(std::string_view symbol) {
  const std::size_t instance = symbol.find("__T");
  if (instance == std::string_view::npos) return std::nullopt;
  char* name = nullptr;
  const std::string rest(symbol.substr(instance + 3));
  const std::size_t size = std::strtoul(rest.c_str(), &name, 10);
  const std::string outline = std::string(symbol.substr(0, instance)) +
                              rest.substr(0, name - rest.c_str() + std::min(size, rest.size())) + "Z";
  const auto text = is_cheap_d_symbol(outline) ? take_text(dlang_demangle(outline.c_str(), 0)) : std::nullopt;
  return text ? std::optional(*text + "!(...)") : std::nullopt;
}

// With its parameters.
std::optional<std::string> demangle_d(const std::string& symbol) {
  if (!is_cheap_d_symbol(symbol)) return outline_of_d_symbol(symbol);
  if (auto text = take_text(dlang_demangle(symbol.c_str(), 0))) return text;
  // libiberty knows a parameter that is "scope return", but not one that is "return scope".
  std::string reordered = symbol;
  for (std::size_t at = 0; (at = reordered.find("NkM", at)) != std::string::npos;)
    reordered.replace(at, 3, "MNk");
  if (auto text = take_text(dlang_demangle(reordered.c_str(), 0))) return text;
  return outline_of_d_symbol(symbol);
}

}  // namespace

bool looks_mangled(std::string_view symbol) {
  return symbol.starts_with("_Z") || symbol.starts_with("_R") || is_d_symbol(symbol);
}

std::optional<std::string> demangle_ada(std::string_view symbol) {
  // libiberty's buffer has room for one attribute such as 'Output, at the end.
  for (const std::string_view attribute : {"SR_", "SW_", "SI_", "SO_"})
    if (symbol.find(attribute) != std::string_view::npos) return std::nullopt;
  auto text = take_text(ada_demangle(std::string(symbol).c_str(), 0));
  return text && !text->starts_with('<') ? text : std::nullopt;
}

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
  // D reaches a method through an interface with "_DTi16_D...".
  if (const std::size_t method = name.starts_with("_DTi") ? name.find("_D", 4) : name.npos;
      method != name.npos)
    if (const auto full = demangle_d(name.substr(method)))
      return "thunk to " + full->substr(0, start_of_parameters(*full));
  if (!looks_mangled(name) || name.size() > kLongestMangledName) return name;
  if (is_d_symbol(name)) {
    const std::optional<std::string> full = demangle_d(name);
    return full ? full->substr(0, start_of_parameters(*full)) : name;
  }
  DemangledText plain;
  // Rust's legacy symbols are valid C++ ones too.
  if (plain.fill(rust_demangle_callback, name, 0) ||
      plain.fill(cplus_demangle_v3_callback, name, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT))
    return std::move(plain.text);
  return name;
}

std::string parameters_of(std::string_view symbol) {
  if (is_d_symbol(symbol) && symbol.size() <= kLongestMangledName) {
    const std::string stem(without_clone_suffixes(symbol));
    const std::string full = demangle_d(stem).value_or("");
    // An outline is the same for all that a template holds.
    return full.ends_with("!(...)") ? "(" + stem + ")" : full.substr(start_of_parameters(full));
  }
  if (!symbol.starts_with("_Z") || symbol.size() > kLongestMangledName) return "";
  DemangledText full;
  if (!full.fill(cplus_demangle_v3_callback, std::string(symbol.substr(0, symbol.find('.'))),
                 DMGL_PARAMS | DMGL_RET_DROP | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT))
    return "";
  return full.text.substr(start_of_parameters(full.text));
}

}  // namespace rootward
