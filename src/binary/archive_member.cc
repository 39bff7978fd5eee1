#include "binary/archive_member.h"

#include <elf.h>
#include <unistd.h>

#include "base/limits.h"
#include "binary/elf_file.h"

namespace rootward {

// A member can be mapped only if it begins on a page, so no archive format needs to be understood.
std::optional<u64> find_archive_member(int archive, u64 offset) {
  constexpr u64 kPage = 4096;
  constexpr u64 kMostBeforeCode = 128 * limits::kMiB;
  for (u64 start = offset / kPage * kPage; start != 0 && offset - start <= kMostBeforeCode; start -= kPage) {
    const auto read = [&](std::size_t size) {
      std::string bytes(size, '\0');
      return ::pread(archive, bytes.data(), size, static_cast<off_t>(start)) > 0 ? bytes : "";
    };
    if (read(SELFMAG) != ELFMAG) continue;
    const auto headers = ElfFile::from_memory(read(kPage), "");
    if (headers && (*headers)->has_code_at(offset - start)) return start;
  }
  return std::nullopt;
}

}  // namespace rootward
