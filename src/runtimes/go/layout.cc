#include "runtimes/go/layout.h"

#include <algorithm>

namespace rootward::go {
namespace {

struct StructField {
  u64 name = 0;
  u64 type = 0;
  u64 offset = 0;
};

// By name. Empty if `type` does not describe a structure.
std::map<std::string, StructField> fields_of(u64 type, const ReadMemory& read) {
  constexpr std::size_t kKindOffset = 23;
  constexpr u8 kStructKind = 25;
  constexpr std::size_t kFieldsOffset = 56;
  constexpr u64 kMostFields = 256;
  std::array<u8, kFieldsOffset + 16> header{};
  if (!read(type, header) || (header[kKindOffset] & 31) != kStructKind) return {};
  std::vector<u8> list(std::min(load<u64>(&header[kFieldsOffset + 8]), kMostFields) * sizeof(StructField));
  if (!read(load<u64>(&header[kFieldsOffset]), list)) return {};
  std::map<std::string, StructField> fields;
  for (std::size_t at = 0; at < list.size(); at += sizeof(StructField)) {
    const auto field = load<StructField>(&list[at]);
    std::array<u8, 32> name{};  // Flags, the length, and the text.
    if (read(field.name, name)) fields[std::string(as_text(name).substr(2, name[1]))] = field;
  }
  return fields;
}

}  // namespace

std::optional<GoroutineGlobals> GoroutineGlobals::find(Arch arch, const RuntimeCode& code) {
  // The first is inlined into the second, unless the program was built for debugging.
  const std::vector<u64> used =
      data_addresses(arch, code.all_goroutines.address != 0 ? code.all_goroutines : code.each_goroutine);
  if (used.size() != 2) return std::nullopt;
  return GoroutineGlobals{used[0], used[1], data_addresses(arch, code.make_goroutine)};
}

std::optional<GoroutineLayout> GoroutineLayout::read(u64 type, const ReadMemory& read) {
  std::map<std::string, StructField> fields = fields_of(type, read);
  const StructField saved = fields["sched"];
  // Go 1.18 keeps a flag in the lowest bit.
  const unsigned shift = saved.offset == 2 * GO_G_SAVED_SP ? 1 : 0;
  if (saved.offset >> shift != GO_G_SAVED_SP || fields["m"].offset >> shift != GO_G_M) return std::nullopt;
  std::map<std::string, StructField> registers = fields_of(saved.type, read);
  GoroutineLayout layout;
  const std::tuple<u64*, u64, u64> wanted[] = {{&layout.status, 0, fields["atomicstatus"].offset},
                                               {&layout.id, 0, fields["goid"].offset},
                                               {&layout.run_count, 0, fields["trackingSeq"].offset},
                                               {&layout.locked_thread, 0, fields["lockedm"].offset},
                                               {&layout.labels, 0, fields["labels"].offset},
                                               {&layout.saved_lr, GO_G_SAVED_SP, registers["lr"].offset},
                                               {&layout.saved_fp, GO_G_SAVED_SP, registers["bp"].offset}};
  for (const auto& [field, base, offset] : wanted) {
    if (offset == 0 || offset >> shift > kLargest - base - sizeof(u64)) return std::nullopt;
    *field = base + (offset >> shift);
    layout.size = std::max(layout.size, *field + sizeof(u64));
  }
  return layout;
}

}  // namespace rootward::go
