#include "sinks/rotation/period_claims.h"

#include <fcntl.h>

namespace rootward {
namespace {

// Each costs kernel memory. At a period a minute, these cover 45 days.
constexpr std::size_t kMostClaims = 1 << 16;

i64 offset_of_stamp(std::string_view stamp) {
  i64 offset = 0;
  for (const char letter : stamp)
    if (letter >= '0' && letter <= '9') offset = offset * 10 + (letter - '0');
  return offset;
}

struct flock lock_of_byte(short type, i64 offset) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

}  // namespace

void PeriodClaims::claim(const std::string& folder, std::string_view stamp) {
  if (claimed_.empty()) folder_.reset(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct flock lock = lock_of_byte(F_RDLCK, claimed_.emplace_back(offset_of_stamp(stamp)));
  ::fcntl(folder_.get(), F_OFD_SETLK, &lock);
  if (claimed_.size() <= kMostClaims) return;
  lock = lock_of_byte(F_UNLCK, claimed_.front());
  ::fcntl(folder_.get(), F_OFD_SETLK, &lock);
  claimed_.pop_front();
}

bool PeriodClaims::is_claimed_by_another(std::string_view stamp) const {
  struct flock lock = lock_of_byte(F_WRLCK, offset_of_stamp(stamp));
  return ::fcntl(folder_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace rootward
