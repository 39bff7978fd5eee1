#include "collectors/waits/task_waits.h"

#include <algorithm>
#include <tuple>

namespace rootward {
namespace {

auto task_key(const Sample& task) {
  return std::tuple(task.stack, task.thread, task.labels, task.end, task.flags & Sample::runnable);
}

void give_task_wait(Sample wait, u64 end, SampleSink& sink) {
  if (end <= wait.time) return;
  wait.value = static_cast<i64>(static_cast<double>(end - wait.time) * wait.count);
  sink.add(wait);
}

}  // namespace

void TaskWaits::add_look(u64 time, std::vector<Sample> found) {
  look_time_ = time;
  look_ = std::move(found);
}

void TaskWaits::settle(u64 time, SampleSink& sink) {
  if (look_time_ == 0 || look_time_ > time) return;
  const u64 change = std::max(is_first_ ? looked_at_ : (looked_at_ + look_time_) / 2, counted_until_);
  std::ranges::sort(look_, {}, task_key);
  // Of those alike, the ones that came last are taken to go first.
  std::ranges::stable_sort(open_, {}, task_key);
  std::vector<Sample> still_open;
  auto old = open_.begin();
  for (auto task = look_.begin(); task != look_.end();) {
    Sample arrivals = *task;
    const auto key = task_key(arrivals);
    for (arrivals.count = 0; task != look_.end() && task_key(*task) == key; ++task)
      arrivals.count += task->count;
    for (; old != open_.end() && task_key(*old) <= key; ++old) {
      const double staying = task_key(*old) == key ? std::min(old->count, arrivals.count) : 0;
      if (staying > 0) still_open.emplace_back(*old).count = staying;
      arrivals.count -= staying;
      old->count -= staying;
      if (old->count > 0) give_task_wait(*old, change, sink);
    }
    arrivals.time = change;
    if (is_first_) arrivals.flags |= Sample::start_unseen;
    if (arrivals.count > 0) still_open.push_back(arrivals);
  }
  for (; old != open_.end(); ++old) give_task_wait(*old, change, sink);
  open_ = std::move(still_open);
  look_ = {};
  looked_at_ = std::exchange(look_time_, 0);
  is_first_ = false;
}

void TaskWaits::cut(u64 time, u8 flags, SampleSink& sink) {
  settle(time, sink);
  for (Sample& wait : open_) {
    Sample part = wait;
    part.flags |= flags;
    give_task_wait(part, time, sink);
    wait.time = std::max(wait.time, time);
  }
  if (!is_first_) counted_until_ = time;
}

void TaskWaits::list_held(std::vector<Sample*>& held) {
  for (std::vector<Sample>* samples : {&open_, &look_})
    for (Sample& sample : *samples) held.push_back(&sample);
}

}  // namespace rootward
