// The recorder's side of bpf/watch.bpf.h: tells a program that runs for every task which are the target's.
#pragma once

#include <map>

#include "bpf/wire.h"
#include "capture/bpf_object.h"
#include "capture/session.h"

namespace rootward {

class TargetFilter {
 public:
  // `with_scope`: the program is to check the target's CPUs and cgroup too, since its events do not.
  static Result<TargetFilter> create(const Session& session, bool with_scope);

  bool watches_all() const { return config_.watches_all != 0; }

  // Before the object is loaded, and after.
  Result<> prepare(BpfObject& object) const;
  Result<> fill(const BpfObject& object) const;

 private:
  rw_watch_config config_{};
  std::map<u32, rw_watch> roots_;
};

}  // namespace rootward
