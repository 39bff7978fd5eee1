#include "capture/ptrace/process_layout.h"

#include <elf.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "binary/process_view.h"
#include "binary/symbol_table.h"

namespace rootward {
namespace {

// 0 for a file that has been deleted, which counts as a change of its inode but leaves its content.
u64 change_time(const std::shared_ptr<UniqueFd>& file) {
  struct stat status {};
  if (!file || ::fstat(file->get(), &status) != 0 || status.st_nlink == 0) return 0;
  return status.st_ctim.tv_sec * u64{1'000'000'000} + status.st_ctim.tv_nsec;
}

bool imports_ptrace(const ElfFile& elf) {
  constexpr std::string_view kName = "ptrace";
  if (as_text(elf.section(".dynstr").bytes).find(kName) == std::string_view::npos) return false;
  const SymbolTable symbols(elf, SHT_DYNSYM);
  for (std::size_t index = 0; index < symbols.size(); ++index)
    if (const ElfSymbol symbol = symbols[index]; symbol.section == SHN_UNDEF && symbol.name == kName)
      return true;
  return false;
}

}  // namespace

bool CodeFiles::File::has_changed() const {
  const u64 time = change_time(opened);
  return time != 0 && time != changed_at;
}

std::shared_ptr<const CodeFiles::File> CodeFiles::get(MappingEvent mapping) {
  const std::pair key{mapping.file.device, mapping.file.inode};
  if (const auto known = files_.find(key); known != files_.end() && !known->second->has_changed())
    return known->second;
  if (files_.size() >= kIdleBinariesKept)
    std::erase_if(files_, [](const auto& entry) { return entry.second.use_count() == 1; });

  const auto file = std::make_shared<File>();
  file->opened = mapping.opened = open_mapped_file(mapping);
  file->changed_at = change_time(file->opened);
  const std::shared_ptr<Binary> binary = binaries_.get(mapping);
  binaries_.forget_all_but([](const Binary& /*binary*/) { return false; });
  if (const ElfFile* elf = binary->elf(); elf != nullptr && elf->arch() == kHostArch) {
    file->calls_ptrace = imports_ptrace(*elf);
    file->runtimes = recognise_runtimes(runtimes_, *binary);
    std::erase_if(file->runtimes, [](const auto& image) { return !image->plan(0); });
    if (!file->runtimes.empty()) file->binary = binary;
  }
  // One that could not be opened may be within reach through the next process.
  if (binary->elf() != nullptr || file->opened) files_[key] = file;
  return file;
}

const ProcessLayout::Area* ProcessLayout::area_at(u64 address) const {
  const auto area =
      std::ranges::partition_point(areas_, [&](const Area& each) { return each.end <= address; });
  return area != areas_.end() && area->start <= address ? &*area : nullptr;
}

u64 ProcessLayout::area_end(u64 address) const {
  const Area* area = area_at(address);
  return area != nullptr ? area->end : 0;
}

bool ProcessLayout::is_new(u64 key) {
  if (asked_keys_.size() > 1 << 16) asked_keys_.clear();
  return asked_keys_.insert(key).second;
}

// Code in a new mapping cannot run without a page fault, so while there is none, the last reading holds. Only
// memory that is made executable later needs none, and had no name before.
bool ProcessLayout::refresh(i32 tid, const TaskFile& thread_stat, u64 pc) {
  constexpr u64 kLifetime = 250'000'000;
  const std::optional<TaskStat> process = TaskStat::read(process_stat_);
  if (!process) return false;
  const u64 now = monotonic_now();
  if (const Area* area = area_at(pc); process->faults == faults_ && now < expiry_ && area && area->is_code)
    return true;

  const std::optional<TaskStat> thread = TaskStat::read(thread_stat);
  std::string maps = read_file_or_empty(fmt::format("/proc/{}/maps", tid));
  if (!thread || maps.empty()) return false;
  faults_ = process->faults;
  expiry_ = now + kLifetime;
  if (is_outdated_by(*thread)) {
    program_ = program_of(*thread);
    news_ = {process->comm};
    code_.clear();
    maps_.clear();
    asked_keys_.clear();
  }
  const auto has_changed = [](const auto& entry) { return entry.second && entry.second->has_changed(); };
  if (std::erase_if(code_, has_changed) == 0 && maps == maps_) return true;
  maps_ = std::move(maps);
  take_in_maps(tid);
  return true;
}

void ProcessLayout::take_in_maps(i32 tid) {
  const auto before = std::exchange(code_, {});
  areas_.clear();
  runtimes_.clear();
  is_debugger_ = false;
  ProcessView::Ptr view;
  for (auto& [mapping, is_code] : parse_process_maps(maps_, pid_)) {
    areas_.push_back({mapping.start, mapping.start + mapping.length, is_code});
    if (!is_code) continue;
    // Without the path, which changes when the file is renamed or deleted.
    const CodeKey key{mapping.start, mapping.length, mapping.file_offset, mapping.file.device,
                      mapping.file.inode};
    std::shared_ptr<const CodeFiles::File>& file = code_[key];
    if (const auto known = before.find(key); known != before.end()) {
      file = known->second;
    } else {
      if (!view) view = ProcessView::of(tid);
      mapping.view = view;
      if (mapping.file.path.starts_with('/') && !is_anonymous(mapping.file.path)) file = files_.get(mapping);
      news_.code.push_back(mapping);
    }
    if (!file) continue;
    is_debugger_ |= file->calls_ptrace && program_[1] - mapping.start < mapping.length;
    for (const std::unique_ptr<RuntimeImage>& image : file->runtimes) {
      const std::optional<u64> linked = file->binary->elf()->address_of_offset(mapping.file_offset);
      const auto is_this = [&](const PlannedRuntime& each) { return each.image == image.get(); };
      if (const auto plan = linked ? image->plan(mapping.start - *linked) : std::nullopt;
          plan && std::ranges::none_of(runtimes_, is_this))
        runtimes_.push_back({image.get(), *plan});
    }
  }
}

}  // namespace rootward
