#include "binary/symbol_table.h"

#include <elf.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "binary/elf_reader.h"

namespace rootward {
namespace {

// In bytes read for one address. Only a hostile table, of endless aliases or overlaps, uses it up.
constexpr u64 kMostSymbolWork = 8 * limits::kMiB;

// A stable radix sort, several times as fast as std::sort on a compiler's symbols.
template <class Item>
void radix_sort_by_address(std::vector<Item>& items) {
  constexpr unsigned kBits = 11;
  u64 differing = 0;
  for (const Item& item : items) differing |= item.address ^ items.front().address;
  std::vector<Item> sorted(items.size());
  for (unsigned shift = 0; shift < 64 && differing >> shift != 0; shift += kBits) {
    const auto digit = [shift](const Item& item) { return item.address >> shift & ((1U << kBits) - 1); };
    std::vector<u32> starts((1U << kBits) + 1);
    for (const Item& item : items) ++starts[digit(item) + 1];
    for (std::size_t index = 1; index < starts.size(); ++index) starts[index] += starts[index - 1];
    for (const Item& item : items) sorted[starts[digit(item)]++] = item;
    items.swap(sorted);
  }
}

}  // namespace

bool is_better_alias(const ElfSymbol& left, const ElfSymbol& right) {
  // glibc's "malloc" and "write" are weak or plain aliases of "__libc_malloc" and "__GI___libc_write".
  const auto rank = [](const ElfSymbol& symbol) {
    return std::tuple(symbol.size == 0, symbol.type == STT_NOTYPE, symbol.binding == STB_LOCAL,
                      symbol.name.find_first_not_of('_'), symbol.binding == STB_WEAK, symbol.name.size(),
                      symbol.name);
  };
  return rank(left) < rank(right);
}

SymbolTable::SymbolTable(const ElfFile& elf, u32 type)
    : elf_(elf),
      entry_size_(elf.is_64_bit() ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)),
      wide_(elf.is_64_bit()),
      swapped_(elf.is_swapped()),
      has_thumb_bit_(elf.machine() == EM_ARM),
      is_dynamic_(type == SHT_DYNSYM) {
  if (is_dynamic_) hashes_ = elf.section(".gnu.hash").bytes;
  const auto headers = elf.section_headers();
  for (const ElfFile::SectionHeader& header : headers) {
    if (header.type != type || header.link >= headers.size()) continue;
    entries_ = elf.content(header);
    if (headers[header.link].type == SHT_STRTAB) names_ = elf.content(headers[header.link]);
    return;
  }
  if (is_dynamic_ && headers.empty()) find_without_sections();
}

// Only the hash tables tell how many symbols there are.
void SymbolTable::find_without_sections() {
  const auto table = [this](u64 tag) {
    const std::optional<u64> address = elf_.dynamic_value(tag);
    return address ? elf_.bytes_at(*address) : Bytes{};
  };
  hashes_ = table(DT_GNU_HASH);
  ByteReader old_style(table(DT_HASH), swapped_);
  old_style.skip(4);
  u64 count = old_style.read<u32>();
  if (!old_style.ok()) {
    ByteReader reader(hashes_.first(std::min<u64>(hashes_.size(), limits::kLargestSymbolTable)), swapped_);
    const u64 bucket_count = reader.read<u32>();
    const u64 first_symbol = reader.read<u32>();
    reader.skip(4 + u64{reader.read<u32>()} * (wide_ ? 8 : 4));
    for (u64 bucket = 0; bucket < bucket_count && reader.ok(); ++bucket)
      count = std::max<u64>(count, reader.read<u32>());
    // The chain that begins last ends with the last symbol.
    reader.skip((count - first_symbol) * 4);
    for (u32 hash = 0; reader.ok() && (hash & 1) == 0; ++count) hash = reader.read<u32>();
  }
  const Bytes entries = table(DT_SYMTAB);
  entries_ = entries.first(std::min<u64>({entries.size(), count * entry_size_, limits::kLargestSymbolTable}));
  const Bytes names = table(DT_STRTAB);
  names_ = names.first(
      std::min<u64>({names.size(), elf_.dynamic_value(DT_STRSZ).value_or(0), limits::kLargestSection}));
}

bool SymbolTable::mentions(std::string_view text) const {
  return !names_.empty() && ::memmem(names_.data(), names_.size(), text.data(), text.size()) != nullptr;
}

std::pair<ElfSymbol, u32> SymbolTable::decode(std::size_t index) const {
  ByteReader reader(entries_.subspan(index * entry_size_, entry_size_), swapped_);
  ElfSymbol symbol;
  const u32 name = reader.read<u32>();
  if (!wide_) {
    symbol.address = reader.read<u32>();
    symbol.size = reader.read<u32>();
  }
  const u8 info = reader.read<u8>();
  reader.skip(1);
  symbol.type = ELF64_ST_TYPE(info);
  symbol.binding = ELF64_ST_BIND(info);
  symbol.section = reader.read<u16>();
  if (wide_) {
    symbol.address = reader.read<u64>();
    symbol.size = reader.read<u64>();
  }
  if (has_thumb_bit_ && symbol.type == STT_FUNC) symbol.address &= ~u64{1};
  return {symbol, name};
}

ElfSymbol SymbolTable::operator[](std::size_t index) const {
  auto [symbol, name] = decode(index);
  symbol.name = string_at(names_, name);
  // Go's names hold "@" too, but after a package path.
  const std::size_t version = symbol.name.find('@');
  if (version != std::string_view::npos && symbol.name.find('/') > version)
    symbol.name = symbol.name.substr(0, version);
  return symbol;
}

SymbolTable::Traits SymbolTable::traits(std::size_t index) const {
  const Bytes entry = entries_.subspan(index * entry_size_, entry_size_);
  const u8 info = entry[wide_ ? offsetof(Elf64_Sym, st_info) : offsetof(Elf32_Sym, st_info)];
  const u8 other = entry[wide_ ? offsetof(Elf64_Sym, st_other) : offsetof(Elf32_Sym, st_other)];
  const u8 type = ELF64_ST_TYPE(info);
  const u32 name = ByteReader(entry, swapped_).read<u32>();
  return {type, ELF64_ST_BIND(info) == STB_LOCAL && ELF64_ST_VISIBILITY(other) != STV_HIDDEN,
          type == STT_FUNC && name < names_.size() && as_text(names_.subspan(name)).starts_with("_Z")};
}

// Each process's binaries are asked for the names of runtimes that they lack, so a no must be quick.
bool SymbolTable::may_have(std::string_view name) const {
  if (name.empty() || names_.empty()) return false;
  u32 hash = 5381;
  for (const char letter : name) hash = hash * 33 + static_cast<u8>(letter);
  ByteReader reader(hashes_, swapped_);
  const u64 bucket_count = reader.read<u32>();
  const u64 first_symbol = reader.read<u32>();
  const u64 buckets = 16 + u64{reader.read<u32>()} * (wide_ ? 8 : 4);
  if (bucket_count == 0) return mentions(name);

  reader.seek(buckets + hash % bucket_count * 4);
  const u64 symbol = reader.read<u32>();
  if (symbol < first_symbol) return false;
  reader.seek(buckets + (bucket_count + symbol - first_symbol) * 4);
  // The lowest bit of a hash in the chain marks the last.
  for (u32 other = 0; reader.ok() && (other & 1) == 0;) {
    other = reader.read<u32>();
    if ((other | 1) == (hash | 1)) return true;
  }
  return false;
}

std::optional<ElfSymbol> SymbolTable::find(std::string_view name) const {
  if (!may_have(name)) return std::nullopt;
  std::optional<ElfSymbol> found;
  for (std::size_t index = 0; index < size(); ++index) {
    const u32 offset = ByteReader(entries_.subspan(index * entry_size_), swapped_).read<u32>();
    if (offset >= names_.size() || !as_text(names_.subspan(offset)).starts_with(name)) continue;
    const std::string_view next = as_text(names_).substr(offset + name.size(), 1);
    if (!next.empty() && next[0] != '\0' && next[0] != '@') continue;
    const ElfSymbol symbol = (*this)[index];
    if (symbol.name != name || symbol.section == SHN_UNDEF || symbol.type == STT_FILE) continue;
    if (symbol.binding != STB_LOCAL) return symbol;
    if (!found) found = symbol;
  }
  return found;
}

bool SymbolTable::is_code(const ElfSymbol& symbol, u32 name) const {
  if (symbol.section == SHN_UNDEF || name == 0 || name >= names_.size()) return false;
  if (symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC) return true;
  // Hand-written assembly often gives no type. "$x" and ".L1" are the assembler's own marks.
  const auto headers = elf_.section_headers();
  return symbol.type == STT_NOTYPE && symbol.section < headers.size() &&
         (headers[symbol.section].flags & SHF_EXECINSTR) != 0 && names_[name] != '$' && names_[name] != '.';
}

bool SymbolTable::in_same_section(const ElfSymbol& symbol, u64 address) const {
  const auto headers = elf_.section_headers();
  return symbol.section < headers.size() &&
         address - headers[symbol.section].address < headers[symbol.section].size;
}

void SymbolTable::sort_by_address() const {
  constexpr u64 kFarthest = ~u32{0};
  by_address_.reserve(size());
  for (std::size_t index = 0; index < size(); ++index) {
    const auto [symbol, name] = decode(index);
    if (is_code(symbol, name))
      by_address_.push_back(
          {symbol.address, static_cast<u32>(index), static_cast<u32>(std::min(symbol.size, kFarthest))});
  }
  radix_sort_by_address(by_address_);
  for (std::size_t index = 1; index < by_address_.size(); ++index) {
    const CodeSymbol& before = by_address_[index - 1];
    const u64 step = by_address_[index].address - before.address;
    if (before.reach > step)
      by_address_[index].reach = std::max<u32>(by_address_[index].reach, before.reach - step);
  }
}

std::optional<ElfSymbol> SymbolTable::function_at(u64 address) const {
  std::call_once(sorted_, [this] { sort_by_address(); });
  const auto after =
      std::partition_point(by_address_.begin(), by_address_.end(),
                           [address](const CodeSymbol& entry) { return entry.address <= address; });
  if (after == by_address_.begin()) return std::nullopt;

  // The innermost symbol that covers the address wins. Failing that, the last
  // one before it if it has no size; but a dynamic table omits too many for that.
  std::optional<ElfSymbol> best;
  const u64 nearest = after[-1].address;
  const bool covered = address - nearest < after[-1].reach;
  u64 work = 0;
  for (auto entry = after; entry-- != by_address_.begin() && work < kMostSymbolWork;) {
    if (best ? entry->address != best->address : !covered && entry->address != nearest) break;
    const ElfSymbol symbol = (*this)[entry->index];
    work += entry_size_ + symbol.name.size();
    if (!covered && symbol.size != 0) return std::nullopt;
    const bool fits = covered ? address - symbol.address < symbol.size
                              : (!is_dynamic_ || address == nearest) && in_same_section(symbol, address);
    if (fits && (!best || is_better_alias(symbol, *best))) best = symbol;
  }
  return best;
}

std::vector<ElfSymbol> SymbolTable::symbols_sharing(const ElfSymbol& symbol) const {
  std::call_once(sorted_, [this] { sort_by_address(); });
  std::vector<ElfSymbol> sharing;
  u64 work = 0;
  for (auto entry = std::ranges::lower_bound(by_address_, symbol.address, {}, &CodeSymbol::address);
       entry != by_address_.end() && entry->address == symbol.address && work < kMostSymbolWork; ++entry) {
    const ElfSymbol other = (*this)[entry->index];
    work += entry_size_ + other.name.size();
    if (other.size == symbol.size) sharing.push_back(other);
  }
  return sharing;
}

}  // namespace rootward
