#include "runtimes/cpython/parked_tasks.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtimes/cpython/live_frames.h"

namespace rootward::cpython {
namespace {

// Reads the process a page at a time, within a budget that a million tasks do not use up.
class PagesRead {
 public:
  explicit PagesRead(TargetMemory& memory) : memory_(memory) {}

  bool is_spent() const { return work_ > kMostWork; }

  void forget() {
    pages_.clear();
    bytes_.clear();
  }

  bool read(u64 address, std::span<u8> into) {
    while (!into.empty()) {
      if (++work_; is_spent()) return false;
      const std::size_t offset = page_at(address / kPageBytes);
      if (offset == kAbsent) return false;
      const std::size_t size = std::min<u64>(into.size(), kPageBytes - address % kPageBytes);
      std::copy_n(bytes_.data() + offset + address % kPageBytes, size, into.data());
      into = into.subspan(size);
      address += size;
    }
    return true;
  }

 private:
  static constexpr u64 kPageBytes = 4096;
  static constexpr std::size_t kMostPages = 2048;
  static constexpr std::size_t kAbsent = ~std::size_t{0};
  static constexpr u64 kWorkPerPage = 64;
  static constexpr u64 kMostWork = 16 << 20;

  std::size_t page_at(u64 number) {
    if (const std::size_t* known = pages_.find(number)) return *known;
    if (pages_.size() == kMostPages) forget();
    work_ += kWorkPerPage;
    const std::size_t offset = bytes_.size();
    bytes_.resize(offset + kPageBytes);
    const bool was_read = memory_.read(number * kPageBytes, std::span(bytes_).subspan(offset)) == kPageBytes;
    return pages_[number] = was_read ? offset : kAbsent;
  }

  TargetMemory& memory_;
  HashMap<u64, std::size_t> pages_;
  std::vector<u8> bytes_;
  u64 work_ = 0;
};

}  // namespace

bool TaskReader::Reading::operator==(const Reading& other) const {
  return coroutine == other.coroutine && future == other.future &&
         std::ranges::equal(std::as_bytes(std::span(records)), std::as_bytes(std::span(other.records)));
}

// Each task is read twice, and counts if nothing has changed. Small batches keep the two readings close
// together, so that brief waits are seen too.
void TaskReader::list(const std::function<void(const ParkedTask&)>& visit) {
  constexpr std::size_t kBatch = 16;
  constexpr std::size_t kMostRead = 500;
  PagesRead pages(host_.memory());
  const ReadMemory read = std::bind_front(&PagesRead::read, &pages);
  auto [tasks, running_loops] = registry_.list(read);
  running_loops_ = std::move(running_loops);
  // Reading very many would make looks rare. Each of a random few stands for its neighbours.
  const std::size_t stride = 1 + tasks.size() / kMostRead;
  std::size_t kept = 0;
  for (std::size_t first = 0; first < tasks.size(); first += stride)
    if (const std::size_t chosen = first + random_() % stride; chosen < tasks.size())
      tasks[kept++] = tasks[chosen];
  tasks.resize(kept);
  std::vector<Reading> readings;
  for (std::size_t first = 0; first < tasks.size() && !pages.is_spent(); first += kBatch) {
    const auto batch = std::span(tasks).subspan(first, std::min(kBatch, tasks.size() - first));
    readings.clear();
    pages.forget();
    for (const u64 task : batch) readings.push_back(read_task(read, task));
    pages.forget();
    for (std::size_t index = 0; index < batch.size(); ++index)
      if (!readings[index].records.empty() && read_task(read, batch[index]) != readings[index])
        readings[index].records.clear();
    for (const Reading& task : readings)
      if (!task.records.empty()) report(task, stride, visit);
  }
  if (pages.is_spent())
    host_.note(fmt::format("Process {} has too many asyncio tasks to read, so some waits are missing.",
                           host_.pid()));
}

TaskReader::Reading TaskReader::read_task(const ReadMemory& read, u64 task) {
  if (kind_of(plan_, read, task) != CPYTHON_TASK) return {};
  // A task of a loop that is stopped, or that ran in the parent of a fork, waits for nothing.
  if (!std::ranges::binary_search(running_loops_, word_at(read, task + plan_.header))) return {};
  for (u64 word = 0; coroutine_offset_ == 0 && word < CPYTHON_TASK_WORDS; ++word)
    if (const u64 offset = plan_.header + 8 * (CPYTHON_FIRST_TASK_WORD + word);
        kind_of(plan_, read, word_at(read, task + offset)) == CPYTHON_COROUTINE)
      coroutine_offset_ = offset;
  if (coroutine_offset_ == 0) return {};
  Reading reading{word_at(read, task + coroutine_offset_), word_at(read, task + coroutine_offset_ - 8)};
  reading.is_runnable = reading.future == 0 || is_woken(read, reading.future);
  reading.records = list_suspended_frames(plan_, read, reading.coroutine);
  // An extension's coroutine does not show whether it is running or done, but a task that has a future waits.
  if (!reading.records.empty() && reading.records.front().position < 0 && reading.future == 0) return {};
  return reading;
}

// A future that is done has handed its callbacks to the event loop.
bool TaskReader::is_woken(const ReadMemory& read, u64 future) const {
  const u64 kind = kind_of(plan_, read, future);
  const u64 list = word_at(read, future + plan_.header + CPYTHON_MORE_CALLBACKS);
  return (kind == CPYTHON_FUTURE || kind == CPYTHON_TASK) &&
         word_at(read, future + plan_.header + CPYTHON_FIRST_CALLBACK) == 0 &&
         (list == 0 || word_at(read, list + plan_.header) == 0);
}

void TaskReader::report(const Reading& task, std::size_t times,
                        const std::function<void(const ParkedTask&)>& visit) {
  const bool is_cut = task.records.back().position == CPYTHON_FULL;
  const Memory no_copies({});
  names_.begin({});
  frames_.clear();
  for (std::size_t index = task.records.size() - (is_cut ? 1 : 0); index-- > 0;)
    names_.append(task.records[index], no_copies, frames_);
  if (times > 0)
    visit(
        {"asyncio tasks", frames_, is_cut ? StackEnd::budget : StackEnd::root, task.is_runnable, {}, times});
}

}  // namespace rootward::cpython
