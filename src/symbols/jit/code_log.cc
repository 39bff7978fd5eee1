#include "symbols/jit/code_log.h"

#include <algorithm>

namespace rootward::jit {
namespace {

// Code is filed under the smallest size of block that it spans few of.
constexpr unsigned kBlockBits[] = {10, 20, 30};
constexpr u64 kMostBlocks = 16;

// No compiler reuses one block this often.
constexpr u32 kMostLinksFollowed = 1 << 16;

u64 block_key(u64 block, unsigned bits) { return block << 5 | bits; }

}  // namespace

void CodeLog::add(const Code& code) {
  if (code.size == 0 || code.start + code.size < code.start) return;
  for (const unsigned bits : kBlockBits) {
    if (code.size >> bits >= kMostBlocks) continue;
    for (u64 block = code.start >> bits; block <= (code.start + code.size - 1) >> bits; ++block) {
      u32& newest = newest_[block_key(block, bits)];
      links_.push_back({static_cast<u32>(codes_.size()), newest});
      newest = links_.size();
    }
    return codes_.push_back(code);
  }
}

u64 CodeLog::memory() {
  constexpr u64 kIndexed = 64;  // An entry of a hash table, with the room that that keeps.
  for (; strings_counted_ < strings.size(); ++strings_counted_)
    string_bytes_ += kIndexed + strings[strings_counted_].size();
  const u64 arrays =
      codes_.size() * sizeof(Code) + links_.size() * sizeof(Link) + lines.size() * sizeof(CodeLine);
  return string_bytes_ + 2 * arrays + kIndexed * newest_.size();
}

void CodeLog::advance_to(u64 time) {
  while (passed_ < codes_.size() && codes_[passed_].time <= time &&
         codes_[passed_].time != Code::kUnknownTime)
    ++passed_;
}

std::optional<u32> CodeLog::find(u64 address) {
  if (is_abandoned_) return std::nullopt;
  std::optional<u32> present;
  std::optional<u32> next;
  u32 followed = 0;
  for (const unsigned bits : kBlockBits) {
    const u32* newest = newest_.find(block_key(address >> bits, bits));
    for (u32 link = newest != nullptr ? *newest : 0; link != 0; link = links_[link - 1].older) {
      if (++followed > kMostLinksFollowed) return std::nullopt;
      const u32 index = links_[link - 1].code;
      if (address - codes_[index].start >= codes_[index].size) continue;
      if (index < passed_) {
        present = std::max(present.value_or(0), index);
        break;
      }
      next = std::min(next.value_or(index), index);
    }
  }
  const std::optional<u32> found = present ? present : next;
  if (next && codes_[*next].time == Code::kUnknownTime) passed_ = std::max(passed_, *found + 1);
  return found;
}

bool CodeLog::has_rival(u64 address, u32 found, u32 first) const {
  u32 followed = 0;
  for (const unsigned bits : kBlockBits) {
    const u32* newest = newest_.find(block_key(address >> bits, bits));
    for (u32 link = newest != nullptr ? *newest : 0; link != 0 && links_[link - 1].code >= first;
         link = links_[link - 1].older) {
      const Code& code = codes_[links_[link - 1].code];
      if (++followed > kMostLinksFollowed) return true;
      if (address - code.start < code.size && code.name != codes_[found].name) return true;
    }
  }
  return false;
}

const CodeLine* CodeLog::line_at(const Code& code, u64 address) const {
  const auto first = lines.begin() + code.first_line;
  const auto after = std::partition_point(first, first + code.line_count, [&](const CodeLine& line) {
    return line.offset <= address - code.start;
  });
  return after == first ? nullptr : &after[-1];
}

}  // namespace rootward::jit
