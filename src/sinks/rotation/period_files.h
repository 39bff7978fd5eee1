// The files of a long run's periods: their names, their format, and which are kept.
#pragma once

#include "base/result.h"
#include "model/profile.h"
#include "sinks/rotation/period_claims.h"

namespace rootward {

struct RotationOptions {
  u64 length = 0;      // Of a period, in nanoseconds.
  std::string output;  // NAME.EXT, or a folder.
  bool as_pprof = false;
  std::optional<u64> keep{};
};

class PeriodFiles {
 public:
  explicit PeriodFiles(const RotationOptions& options);

  // Where to record the period that begins at `start`, in nanoseconds since 1970.
  std::string unfinished_path(u64 start) const;

  // Keeps other recorders from removing that period's files while this one runs.
  void claim(u64 start);

  // Gives a complete recording its lasting name and format, and removes the oldest. Returns that name.
  Result<std::string> finish(u64 start, u64 duration, const Profile& facts) const;

 private:
  Result<> convert_to_pprof(u64 start, u64 duration, u64 lost) const;
  void remove_oldest(const std::string& newest_stamp, std::vector<Event> events) const;
  std::string stem_of(u64 start) const;

  const bool as_pprof_;
  const std::optional<u64> keep_;

  // A file is FOLDER PREFIX STAMP EXTENSION.
  std::string folder_;
  std::string prefix_;
  std::string extension_;

  PeriodClaims claims_;
};

}  // namespace rootward
