// record's --rotate: names each period's file, finishes it, and removes the oldest.
#pragma once

#include <set>

#include "cli/command.h"
#include "sinks/rotation/rotation.h"

namespace rootward {

class RotatedFiles {
 public:
  void declare(Arguments& arguments);

  // Nothing without --rotate. This must outlive it.
  Result<std::optional<Rotation>> rotation(const std::string& output);

 private:
  void choose_names(const std::string& output);
  Result<> finish(const Period& period);
  Result<> convert_to_pprof(const Period& period, const std::string& stem) const;
  void remove_oldest(const std::string& newest_stamp, std::vector<Event> events) const;
  void announce(const Period& period, const std::string& path);

  u64 length_ = 0;
  std::optional<u64> keep_;
  std::string format_;

  // A file is FOLDER PREFIX STAMP EXTENSION.
  std::string folder_;
  std::string prefix_;
  std::string extension_;
  std::set<std::string> told_;
};

}  // namespace rootward
