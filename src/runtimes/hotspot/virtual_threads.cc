#include "runtimes/hotspot/virtual_threads.h"

#include <fmt/core.h>

namespace rootward::hotspot {

bool VirtualThreads::is_ready() {
  if (classes_) return objects_.has_value();
  // The JVM starts its second thread when it has loaded the classes that it knows by name.
  if (Target(host_).value<u32>(layout_.statics.thread_count) < 2) return false;
  budget_.renew({});
  VmTables vm(libjvm_, Target(host_));
  classes_.emplace(vm, layout_, Target(host_, &budget_));
  Result<ObjectLayout> objects = read_object_layout(vm, *classes_, Target(host_));
  walker_.begin({});
  const ThawStubs* stubs = walker_.find_thaw_stubs();
  if (!objects || stubs == nullptr) {
    const bool has_exited = Target(host_).value<u32>(layout_.statics.thread_count) == 0;
    if (!has_exited && vm.is_on("VMContinuations"))
      host_.note(fmt::format(
          "Rootward cannot read this JVM's virtual threads ({}), so their stacks are truncated after a wait, "
          "and their waits are missing.",
          objects ? "its stubs for them are unknown" : objects.error().message));
    return false;
  }
  objects_ = *objects;
  objects_->plan.thread_entry = stubs->thread_entry;
  walker_.set_objects(*objects_);
  parked_.emplace(*objects_, *classes_, walker_, host_, budget_);
  return true;
}

void VirtualThreads::learn_from(const Capture& capture) {
  if (has_set_plan_ || !libjvm_.has_plan || !is_ready()) return;
  budget_.renew({});
  const std::optional<i32> thread = objects_->find_own_thread(Target(host_, &budget_), capture);
  if (!thread) return;
  objects_->plan.thread = *thread;
  has_set_plan_ = host_.set_plan(make_plan(rw_hotspot_tag, objects_->plan));
}

void VirtualThreads::list_parked(const std::function<void(const ParkedTask&)>& visit) {
  if (is_ready()) parked_->list(visit);
}

}  // namespace rootward::hotspot
