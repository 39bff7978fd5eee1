#include "formats/perf/file_identities.h"

#include <sys/stat.h>
#include <sys/utsname.h>

namespace rootward::perf {
namespace {

constexpr u64 kSecond = 1'000'000'000;

// How long after its last sample perf may take to finish a file.
constexpr u64 kFinishingTime = 10 * kSecond;

constexpr u64 kInodeOfNoFile = ~u64{0};

u64 nanoseconds_of(const timespec& time) { return static_cast<u64>(time.tv_sec) * kSecond + time.tv_nsec; }

}  // namespace

FileIdentities::FileIdentities(const Reader& reader) : info_(reader.info()) {
  if (utsname host{}; uname(&host) == 0 && info_.text(kHostNameFeature) == host.nodename)
    written_ = reader.modified();
  ByteReader times(info_.feature(kSampleTimeFeature), info_.swapped);
  first_sample_time_ = times.read<u64>();
  last_sample_time_ = times.read<u64>();
}

void FileIdentities::complete(MappingEvent& mapping, Profile& profile) {
  FileIdentity& file = mapping.file;
  if (!file.build_id.empty()) return;
  const std::string_view build_id =
      info_.build_id_of(file.path.starts_with(kKernelImage) ? kKernelImage : file.path);
  if (was_rewritten(mapping, !build_id.empty())) {
    profile.note(file.path +
                 " was rewritten after it was mapped. --symfs names a copy of the version that ran.");
    file.inode = kInodeOfNoFile;
  } else if (!build_id.empty() && was_replaced(mapping)) {
    profile.note(file.path +
                 " was replaced while perf recorded. With --buildid-mmap, perf notes which build ran.");
  } else {
    file.build_id = build_id;
  }
}

// A file that is written in place keeps its inode, so only the time of the change tells. A build id that
// perf read before the change still holds.
bool FileIdentities::was_rewritten(const MappingEvent& mapping, bool has_build_id) const {
  struct stat status {};
  if (written_ == 0 || mapping.file.inode == 0 || stat(mapping.file.path.c_str(), &status) != 0 ||
      status.st_ino != mapping.file.inode)
    return false;
  const u64 mapped = std::min(std::max(mapping.time, first_sample_time_), last_sample_time_);
  const u64 mapped_at_latest = written_ - std::min(written_, last_sample_time_ - mapped);
  const u64 modified = nanoseconds_of(status.st_mtim);
  // A time after the inode's last change was set by hand or by another clock, and tells nothing.
  return modified > mapped_at_latest && modified <= nanoseconds_of(status.st_ctim) &&
         (!has_build_id || modified <= written_);
}

// perf reads build ids by path when it finishes, so it lists the wrong one for a
// file that was replaced meanwhile. That shows as another inode, put there during
// the recording. One put there later may well be the same build, installed again.
bool FileIdentities::was_replaced(const MappingEvent& mapping) const {
  struct stat status {};
  if (written_ == 0 || mapping.file.inode == 0 || stat(mapping.file.path.c_str(), &status) != 0) return false;
  const u64 since_mapping = last_sample_time_ - std::min(mapping.time, last_sample_time_);
  const u64 changed = nanoseconds_of(status.st_ctim);
  return status.st_dev == mapping.file.device && status.st_ino != mapping.file.inode && changed <= written_ &&
         written_ - changed <= since_mapping + kFinishingTime;
}

}  // namespace rootward::perf
