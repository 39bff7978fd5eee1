#include "symbols/kallsyms.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/hash_map.h"
#include "base/text.h"
#include "binary/elf_reader.h"

namespace rootward {

// The image is a magic string, a count, the entries and their strings.
struct Kallsyms::Entry {
  u64 address = 0;
  u32 name = 0;
  u32 module = 0;
  u32 is_function = 0;
  u32 ordinal = 0;
};

namespace {

constexpr std::string_view kKallsymsMagic = "rootward 2 ksym\n";
constexpr std::size_t kKallsymsHeaderSize = kKallsymsMagic.size() + sizeof(u64);

// Symbols that mark a place, and lose to a function at the same address.
bool is_kernel_marker(std::string_view name) {
  return name == "_text" || name == "_stext" || name.ends_with("_text_start") ||
         name.ends_with("_text_end") || name.starts_with("__pi_");
}

bool ends_kernel_text(std::string_view name) { return name == "_etext" || name == "_einittext"; }

}  // namespace

Kallsyms Kallsyms::parse(std::string_view text) {
  std::string strings(1, '\0');
  std::vector<Entry> entries;
  std::string_view last_module;
  u32 last_module_offset = 0;
  const auto add_string = [&strings](std::string_view content) {
    strings.append(content).push_back('\0');
    return static_cast<u32>(strings.size() - content.size() - 1);
  };
  for (std::string_view line : split(text, '\n')) {
    const u64 address = parse_unsigned(take_word(line), 16).value_or(0);
    const std::string_view type = take_word(line);
    const std::string_view name = take_word(line);
    std::string_view module = trim(line);
    // "__pfx_f" is the padding before f, and "$x" a mark of the assembler's.
    if (address == 0 || type.size() != 1 || name.empty() || name.starts_with("__pfx_") || name[0] == '$')
      continue;
    module = module.size() > 2 ? module.substr(1, module.size() - 2) : "";
    if (module != last_module) last_module_offset = module.empty() ? 0 : add_string(module);
    last_module = module;
    const bool is_text = std::string_view("tTwW").find(type[0]) != std::string_view::npos;
    entries.push_back({address, add_string(name), last_module_offset, is_text && !ends_kernel_text(name)});
  }

  // Of the symbols at one address, the best comes last.
  const auto rank = [&strings](const Entry& entry) {
    const std::string_view name = strings.c_str() + entry.name;
    return std::tuple(!entry.is_function, is_kernel_marker(name), name.find_first_not_of('_'), name.size());
  };
  std::stable_sort(entries.begin(), entries.end(), [&](const Entry& left, const Entry& right) {
    return left.address != right.address ? left.address < right.address : rank(right) < rank(left);
  });

  // The list names no files, so static functions of one name are told apart by their order.
  HashMap<std::string_view, Entry*> last_named;
  for (Entry& entry : entries) {
    if (entry.is_function == 0) continue;
    Entry* previous = std::exchange(last_named[strings.c_str() + entry.name], &entry);
    if (previous == nullptr || std::strcmp(&strings[previous->module], &strings[entry.module]) != 0) continue;
    previous->ordinal = std::max(previous->ordinal, 1U);
    entry.ordinal = previous->ordinal + 1;
  }

  Kallsyms symbols;
  symbols.count_ = entries.size();
  symbols.owned_.reserve(kKallsymsHeaderSize + entries.size() * sizeof(Entry) + strings.size());
  symbols.owned_ = kKallsymsMagic;
  append_raw(symbols.owned_, u64{entries.size()});
  for (const Entry& entry : entries) append_raw(symbols.owned_, entry);
  symbols.owned_ += strings;
  return symbols;
}

std::optional<Kallsyms> Kallsyms::from_image(std::unique_ptr<MappedFile> file) {
  ByteReader reader(file->bytes());
  const std::string_view magic = as_text(reader.take(kKallsymsMagic.size()));
  Kallsyms symbols;
  symbols.count_ = reader.read<u64>();
  if (!magic.starts_with(kKallsymsMagic.substr(0, MappedFile::kCanaryOffset)) ||
      symbols.count_ > reader.remaining() / sizeof(Entry))
    return std::nullopt;
  symbols.file_ = std::move(file);
  return symbols;
}

Kallsyms::Entry Kallsyms::entry(std::size_t index) const {
  return load<Entry>(image().data() + kKallsymsHeaderSize + index * sizeof(Entry));
}

std::string_view Kallsyms::string(u32 offset) const {
  return string_at(image().subspan(kKallsymsHeaderSize + count_ * sizeof(Entry)), offset);
}

std::optional<Kallsyms::Symbol> Kallsyms::function_at(u64 address) const {
  // Past the last function of a module or a BPF program lies code that the list lacks.
  constexpr u64 kLargestFunction = 1 << 20;
  constexpr u64 kLargestLastFunction = 1 << 14;
  std::size_t after = 0;
  for (std::size_t end = count_; after < end;) {
    const std::size_t middle = after + (end - after) / 2;
    if (entry(middle).address <= address)
      after = middle + 1;
    else
      end = middle;
  }
  if (after == 0) return std::nullopt;
  const Entry found = entry(after - 1);
  const bool is_last = after == count_ || entry(after).module != found.module;
  if (!found.is_function || address - found.address >= (is_last ? kLargestLastFunction : kLargestFunction))
    return std::nullopt;
  return Symbol{string(found.name), string(found.module), found.address, found.ordinal};
}

std::optional<u64> Kallsyms::address_of(std::string_view name) const {
  for (std::size_t index = 0; index < count_; ++index)
    if (const Entry candidate = entry(index); candidate.module == 0 && string(candidate.name) == name)
      return candidate.address;
  return std::nullopt;
}

}  // namespace rootward
