#include "resolve/copied_code.h"

#include "process/live_process.h"
#include "resolve/origin_search.h"

namespace rootward {
namespace {

// A search that fails reads the process's mappings for nothing, and a JIT gives cause for one all the time.
// So a process earns one a second, and can save up some. Repeated tries leave half of those to first ones.
constexpr u64 kSearchInterval = 1'000'000'000;
constexpr u64 kMostSavedSearches = 32;
constexpr u64 kFirstPause = 4'000'000;
constexpr u32 kMostPauseDoublings = 14;
constexpr std::size_t kMostRangesRemembered = 4096;

}  // namespace

void CopiedCode::inherit_from(const CopiedCode& parent) {
  is_active_ = parent.is_active_;
  replaced_ = parent.replaced_;
  likely_ = parent.likely_;
}

void CopiedCode::on_mapping(CodeMapping& mapping) {
  if (memory_.kind() != TargetMemory::Kind::running || !mapping.may_be_copy()) return;
  is_active_ = true;
  const u64 start = mapping.event.start;
  const u64 end = start + mapping.event.length;
  bool replaces_file = false;
  for (const MappedCode::Space::Range& old : code_.space().overlapping(start, end)) {
    failures_.erase(old.start);
    if (old.content->may_be_copy() || !old.content->bias()) continue;
    replaced_.map(old.start, old.end, old.content);
    replaces_file = true;
  }
  failures_.erase(start);
  if ((replaces_file || mapping.event.time == 0) && likely_.size() < kMostRangesRemembered)
    likely_.push_back(start);
}

CodeMapping* CopiedCode::replaced_at(u64 address) const {
  const auto* range = replaced_.find(address);
  return range != nullptr ? range->content.get() : nullptr;
}

bool CopiedCode::adopt(std::shared_ptr<CodeMapping> copy) {
  if (!copy) return false;
  code_.map(std::move(copy));
  return has_changes_ = true;
}

void CopiedCode::examine_new_mappings() {
  if (likely_.empty()) return;
  OriginSearch search(images_, memory_, pid_, tid_);
  for (const u64 start : std::exchange(likely_, {})) {
    const auto* range = code_.space().find(start);
    if (range == nullptr || !range->content->may_be_copy()) continue;
    const auto before = replaced_.overlapping(start, range->end);
    adopt(search.find(*range, start, before.empty() ? nullptr : before.front().content.get(), false));
  }
}

// Memory that is writable and executable at once changes without a word from the kernel.
bool CopiedCode::is_intact(const MappedCode::Space::Range& range, u64 address) {
  constexpr u64 kAround = 16;
  const u64 start = address - std::min(kAround, address - range.start);
  const Bytes expected = range.content->image->binary->elf()->bytes_at(start - *range.content->bias());
  std::array<u8, 2 * kAround> actual{};
  const u64 size = std::min<u64>({actual.size(), range.end - start, expected.size()});
  // A process that has ended since the sample cannot be read.
  return std::equal(actual.begin(), actual.begin() + memory_.read(start, std::span(actual).first(size)),
                    expected.begin());
}

bool CopiedCode::may_search(bool is_first_try) {
  paid_off_at_ = std::max(paid_off_at_, time_);
  return paid_off_at_ - time_ < kSearchInterval * kMostSavedSearches / (is_first_try ? 1 : 2);
}

// The kernel tells of neither munmap nor mremap, so a JIT can move its code to where a library was. Probes
// and patches change a file's bytes too, and only the list of mappings tells those apart.
void CopiedCode::check_file_at(u64 address) {
  const auto* range = code_.space().find(address);
  if (range == nullptr || range->content->copied_into != nullptr || range->content->may_be_copy() ||
      !range->content->bias())
    return;
  if (file_checked_until_.size() > kMostRangesRemembered) file_checked_until_.clear();
  u64& checked_until = file_checked_until_[range->start];
  if (time_ < checked_until) return;
  checked_until = monotonic_now();
  if (is_intact(*range, address)) return;
  for (MapsLine& line : read_process_maps(pid_)) {
    MappingEvent& now = line.mapping;
    if (address - now.start >= now.length || !is_anonymous(now.file.path)) continue;
    const MappedCode::Space::Range old = *range;
    const u64 end = std::min(old.end, now.start + now.length);
    now.start = std::max(old.start, now.start);
    now.length = end - now.start;
    replaced_.map(now.start, end, old.content);
    code_.map(std::make_shared<CodeMapping>(CodeMapping{std::move(now)}));
    has_changes_ = true;
    return;
  }
  checked_until += kSearchInterval;
}

void CopiedCode::examine(u64 address, const std::function<bool()>& is_generated) {
  check_file_at(address);
  const auto* range = code_.space().find(address);
  if (range != nullptr && range->content->copied_into != nullptr) {
    if (is_intact(*range, address)) return;
    const MappedCode::Space::Range old = *range;
    replaced_.map(old.start, old.end, old.content);
    code_.restore(old);
    failures_.erase(old.start);
    has_changes_ = true;
    range = code_.space().find(address);
  }
  if (range == nullptr || !range->content->may_be_copy()) return;

  if (failures_.size() > kMostRangesRemembered) failures_.clear();
  const u64 start = range->start;
  const Failures failures = failures_[start];
  if (time_ < failures.next_try) return;
  CodeMapping* replaced = replaced_at(address);
  if (may_search(failures.count == 0) && (replaced != nullptr || !is_generated())) {
    if (adopt(OriginSearch(images_, memory_, pid_, tid_).find(*range, address, replaced, true))) return;
    paid_off_at_ += kSearchInterval;
  }
  failures_[start] = {time_ + (kFirstPause << std::min(2 * failures.count, kMostPauseDoublings)),
                      failures.count + 1};
}

}  // namespace rootward
