#include "process/loaded_elf.h"

#include <elf.h>

#include <algorithm>

#include "base/limits.h"

namespace rootward {
namespace {

constexpr u64 kHeaderPage = 4096;
constexpr u64 kLargestRebuiltFile = 512 * limits::kMiB;

bool read_whole(TargetMemory& memory, u64 address, std::span<char> into) {
  return memory.read(address, {reinterpret_cast<u8*>(into.data()), into.size()}) == into.size();
}

// glibc's loader adds the bias to the addresses in the dynamic table, and other loaders do not.
void undo_relocation(std::span<char> table, u64 bias) {
  for (; table.size() >= sizeof(Elf64_Dyn); table = table.subspan(sizeof(Elf64_Dyn))) {
    auto entry = load<Elf64_Dyn>(table.data());
    const bool is_address = entry.d_tag == DT_SYMTAB || entry.d_tag == DT_STRTAB || entry.d_tag == DT_HASH ||
                            entry.d_tag == DT_GNU_HASH;
    if (is_address && entry.d_un.d_ptr >= bias) entry.d_un.d_ptr -= bias;
    std::memcpy(table.data(), &entry, sizeof entry);
  }
}

}  // namespace

std::optional<LoadedElf> LoadedElf::at(TargetMemory& memory, u64 address) {
  std::string page(SELFMAG, '\0');
  if (!read_whole(memory, address, page) || page != ELFMAG) return std::nullopt;
  page.resize(kHeaderPage);
  if (!read_whole(memory, address, page)) return std::nullopt;
  auto headers = ElfFile::from_memory(std::move(page), "");
  if (!headers || (*headers)->arch() != kHostArch) return std::nullopt;
  const auto segments = (*headers)->program_headers();
  const auto first = std::ranges::find(segments, PT_LOAD, &ElfFile::ProgramHeader::type);
  if (first == segments.end() || first->offset >= kHeaderPage) return std::nullopt;
  LoadedElf loaded;
  loaded.address_ = address;
  loaded.bias_ = address - (first->address - first->offset);
  loaded.headers_ = std::move(*headers);
  return loaded;
}

bool LoadedElf::resembles(const ElfFile& file) const {
  return file.entry() == headers_->entry() &&
         std::ranges::equal(file.program_headers(), headers_->program_headers()) &&
         (headers_->build_id().empty() || headers_->build_id() == file.build_id());
}

std::unique_ptr<ElfFile> LoadedElf::rebuild(TargetMemory& memory) const {
  std::string image(as_text(headers_->image()));
  u64 total = 0;
  for (const ElfFile::ProgramHeader& segment : headers_->program_headers()) {
    if (segment.type != PT_LOAD && segment.type != PT_DYNAMIC) continue;
    if (std::max(segment.offset, segment.file_size) > kLargestRebuiltFile ||
        std::max(segment.offset, total) + segment.file_size > kLargestRebuiltFile)
      return nullptr;
    total += segment.file_size;
    image.resize(std::max<u64>(image.size(), segment.offset + segment.file_size));
    if (segment.type == PT_LOAD && (segment.flags & (PF_W | PF_X)) == PF_W) continue;
    const std::span<char> content = std::span(image).subspan(segment.offset, segment.file_size);
    if (!read_whole(memory, segment.address + bias_, content)) return nullptr;
    if (segment.type == PT_DYNAMIC) undo_relocation(content, bias_);
  }
  std::fill_n(image.begin() + offsetof(Elf64_Ehdr, e_shoff), sizeof(Elf64_Off), '\0');
  auto file = ElfFile::from_memory(std::move(image), "");
  return file ? std::move(*file) : nullptr;
}

}  // namespace rootward
