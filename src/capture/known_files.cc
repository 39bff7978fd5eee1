#include "capture/known_files.h"

#include <sys/stat.h>

#include "binary/process_view.h"

namespace rootward {
namespace {

constexpr u64 kSweepInterval = 30'000'000'000;
constexpr std::size_t kMostOpen = 128;
constexpr std::size_t kMostSeen = 4096;

auto key_of(const FileIdentity& file) { return std::tie(file.path, file.build_id, file.device, file.inode); }

bool is_public(const MappingEvent& mapping) {
  struct stat status {};
  return mapping.view->is_trusted() && !mapping.view->has_own_root() &&
         ::fstat(mapping.opened->get(), &status) == 0 && (status.st_mode & S_IROTH) != 0;
}

}  // namespace

bool KnownFiles::fill_in(MappingEvent& mapping) {
  const auto known = files_.find(key_of(mapping.file));
  if (known == files_.end() || !known->second.opened) return false;
  known->second.was_mapped = true;
  mapping.opened = known->second.opened;
  mapping.view = known->second.view;
  return true;
}

void KnownFiles::add(const MappingEvent& mapping) {
  if (!mapping.opened || open_count_ == kMostOpen || files_.size() == kMostSeen || !is_public(mapping))
    return;
  const auto [known, is_new] = files_.try_emplace(key_of(mapping.file));
  if (is_new) return;
  known->second = {mapping.opened, mapping.view};
  ++open_count_;
}

void KnownFiles::forget_idle(u64 now) {
  if (now < next_sweep_) return;
  next_sweep_ = now + kSweepInterval;
  std::erase_if(files_, [](const auto& file) { return !file.second.was_mapped; });
  open_count_ = 0;
  for (auto& [key, entry] : files_) {
    entry.was_mapped = false;
    open_count_ += entry.opened ? 1 : 0;
  }
}

}  // namespace rootward
