// Tells a signal that was sent to our whole process group from one that was sent to us alone.
//
// Nothing in a signal says which it was. So an idle process stays in the group, where only the
// first kind reaches it.
#pragma once

#include <memory>

#include "os/signal_watch.h"

namespace rootward {

// For a helper process. Under our name, `pkill rootward` would reach it too.
void take_helper_name(const char* name);

class GroupWitness {
 public:
  // The signals of interest must be blocked, as they are while a SignalWatch lasts.
  static Result<std::unique_ptr<GroupWitness>> start();
  GroupWitness(const GroupWitness&) = delete;
  ~GroupWitness();

  // To be called once for each signal that we take.
  bool was_sent_to_group(const SignalWatch::Signal& signal);

 private:
  GroupWitness() = default;
  bool has_received(const SignalWatch::Signal& signal, long patience_ns);

  i32 pid_ = -1;
  UniqueFd channel_;
};

}  // namespace rootward
