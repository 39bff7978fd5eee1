#include "resolve/mapped_code.h"

namespace rootward {

std::optional<u64> CodeMapping::bias() {
  if (!known_bias && image != nullptr && image->binary->elf() != nullptr)
    if (const auto linked = image->binary->elf()->address_of_offset(event.file_offset))
      known_bias = event.start - *linked;
  return known_bias;
}

bool is_partial_copy(const Image& image) {
  const auto sections = image.binary->elf()->section_headers();
  return image.binary->identity().path.ends_with(" (deleted)") &&
         std::ranges::all_of(sections, [](const ElfFile::SectionHeader& each) { return each.name.empty(); });
}

bool CodeMapping::may_be_copy() const {
  if (image == nullptr) return true;
  if (copied_into != nullptr || !event.file.path.starts_with('/')) return false;
  return image->binary->elf() == nullptr || is_partial_copy(*image);
}

bool CodeLocation::is_jit_code() const {
  if (mapping == nullptr || table != nullptr) return false;
  return mapping->image == nullptr || mapping->event.file.path.starts_with("/memfd:");
}

bool MappedCode::map(std::shared_ptr<CodeMapping> mapping) {
  const u64 start = mapping->event.start;
  const u64 end = start + mapping->event.length;
  // A JIT makes its pages writable and executable again all the time, which changes nothing.
  const auto* old = space_.find(start);
  if (mapping->image == nullptr && old != nullptr && old->content->image == nullptr && end <= old->end)
    return false;
  return space_.map(start, end, std::move(mapping));
}

CodeLocation MappedCode::locate(u64 address, bool is_return) const {
  // A call may be the last instruction of a mapping.
  const auto* range = space_.find(address);
  if (range == nullptr && is_return) range = space_.find(address - 1);
  if (range == nullptr) return {};
  CodeMapping& mapping = *range->content;
  const std::optional<u64> bias = mapping.bias();
  if (!bias) return {&mapping, nullptr, address - mapping.event.start + mapping.event.file_offset};
  return {&mapping, mapping.image->table(), address - *bias};
}

}  // namespace rootward
