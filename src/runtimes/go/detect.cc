// Go as a Runtime: found by its table of functions.
#include <fmt/core.h>

#include "runtimes/go/find_pclntab.h"
#include "runtimes/go/walker.h"

namespace rootward {

std::unique_ptr<Runtime> detect_go(const MappedBinary& mapped, Host& host) {
  const ElfFile& elf = *mapped.binary->elf();
  if (!go::is_go_binary(elf)) return nullptr;
  const std::string_view name = base_name(mapped.binary->identity().path);
  const std::optional<go::Pclntab> table = go::find_pclntab(elf);
  if (!table) {
    host.note(
        fmt::format("{} is a Go program with tables of an unknown format, so it is walked as native code. "
                    "Rootward reads those of Go 1.18 to 1.{}.",
                    name, go::kNewestKnownMinor));
    return nullptr;
  }
  if (const u32 minor = go::minor_version(elf); minor > go::kNewestKnownMinor)
    host.note(fmt::format(
        "{} was built by Go 1.{}, so its inlined calls are not shown. Rootward knows up to Go 1.{}.", name,
        minor, go::kNewestKnownMinor));
  if (elf.arch() == Arch::x86_64) return go::make_x86_64_walker(mapped, *table, host);
  if (elf.arch() == Arch::aarch64) return go::make_aarch64_walker(mapped, *table, host);
  return std::make_unique<go::Walker>(mapped, *table, host);
}

}  // namespace rootward
