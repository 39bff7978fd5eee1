#include "runtimes/cpython/task_registry.h"

#include <algorithm>

#include "base/hash_map.h"
#include "os/process_status.h"
#include "runtimes/cpython/live_frames.h"

namespace rootward::cpython {
namespace {

constexpr u64 kMostEntries = 1 << 22;

// From 3.13, asyncio's fields lie within so many bytes after the public part of a thread's state.
constexpr u64 kPrivateThreadBytes = 256;

// A list's node is its next and its previous.
bool is_linked_to(const ReadMemory& read, u64 node, u64 next) { return word_at(read, next + 8) == node; }

}  // namespace

TaskRegistry::Listing TaskRegistry::list(const ReadMemory& read) {
  constexpr u64 kMostThreads = 1 << 16;
  constexpr u64 kNextThread = 8;
  std::vector<u64> tasks;
  const u64 interpreter = main_interpreter(read);
  if (interpreter == 0) return {};
  if (plan_.minor < 14) {
    add_from_set(read, interpreter, tasks);
    if (tasks.empty()) return {};
  }
  std::vector<u64> loops;
  u64 thread = word_at(read, interpreter + plan_.interpreter_threads);
  for (u64 count = 0; thread != 0 && count < kMostThreads; ++count) {
    if (plan_.minor >= 14) add_from_thread(read, thread, tasks);
    add_running_loop(read, thread, loops);
    thread = word_at(read, thread + kNextThread);
  }
  std::ranges::sort(loops);
  // Neighbours are then read together.
  std::ranges::sort(tasks);
  tasks.erase(std::unique(tasks.begin(), tasks.end()), tasks.end());
  return {std::move(tasks), std::move(loops)};
}

// A forked child runs none of its parent's loops. From 3.12 it forgets them, and before that each is held
// with the id of its process.
void TaskRegistry::add_running_loop(const ReadMemory& read, u64 thread, std::vector<u64>& loops) {
  constexpr u64 kDictionaryToThreadId = 24;
  if (plan_.minor >= 13) {
    for (u64 offset = 0; offset < kPrivateThreadBytes; offset += 8)
      if (const u64 word = word_at(read, thread + plan_.thread_bytes + offset)) loops.push_back(word);
    return;
  }
  const u64 dictionary = word_at(read, thread + plan_.thread_id - kDictionaryToThreadId);
  const u64 value = dictionary != 0 ? look_up(read, dictionary, "__asyncio_running_event_loop__") : 0;
  if (value == 0) return;
  if (plan_.minor == 12) return loops.push_back(value);
  if (own_pid_ == 0) own_pid_ = ProcessStatus(std::to_string(pid_)).last_number("NStgid").value_or(pid_);
  if (static_cast<u32>(word_at(read, value + plan_.header + 8)) == own_pid_)
    loops.push_back(word_at(read, value + plan_.header));
}

// It is the last in the list.
u64 TaskRegistry::main_interpreter(const ReadMemory& read) const {
  constexpr int kMostInterpreters = 1024;
  u64 interpreter = word_at(read, runtime_ + plan_.interpreters);
  for (int count = 0; interpreter != 0 && count < kMostInterpreters; ++count) {
    const u64 next = word_at(read, interpreter + plan_.interpreter_next);
    if (next == 0) return interpreter;
    interpreter = next;
  }
  return 0;
}

// The entries follow a table of indexes. Each ends in its key and value.
u64 TaskRegistry::look_up(const ReadMemory& read, u64 dictionary, std::string_view name) const {
  constexpr u64 kMostKeys = 1 << 16;
  const u64 keys = word_at(read, dictionary + plan_.header + 16);
  const u64 shape = word_at(read, keys + 8);
  const bool is_old = plan_.minor < 11;
  const u64 count_at = keys + (is_old ? 32 : 24);
  const u64 index_bytes = is_old ? shape * (shape <= 0xff     ? 1
                                            : shape <= 0xffff ? 2
                                                              : 4)
                                 : u64{1} << (shape >> 8 & 63);
  const u64 entry_bytes = is_old || (shape >> 16 & 0xff) == 0 ? 24 : 16;
  u64 end = count_at + 8 + index_bytes;
  for (u64 left = std::min(word_at(read, count_at), kMostKeys); left > 0; --left) {
    end += entry_bytes;
    const u64 key = word_at(read, end - 16);
    if (key != 0 && word_at(read, key + plan_.header) == name.size() && read_str(plan_, read, key) == name)
      return word_at(read, end - 8);
  }
  return 0;
}

// A WeakSet keeps a set of weak references.
void TaskRegistry::add_from_set(const ReadMemory& read, u64 interpreter, std::vector<u64>& tasks) {
  const u64 modules = word_at(read, interpreter + plan_.interpreter_modules);
  if (const u64 count = word_at(read, modules + plan_.header); std::exchange(module_count_, count) != count)
    module_ = look_up(read, modules, "asyncio.tasks");
  const u64 weak_set = module_ == 0 ? 0
                                    : look_up(read, word_at(read, module_ + plan_.header),
                                              plan_.minor < 12 ? "_all_tasks" : "_scheduled_tasks");
  if (weak_set == 0) return;
  const u64 set = first_attribute(plan_, read, weak_set);
  const u64 mask = word_at(read, set + plan_.header + 16);
  const u64 table = word_at(read, set + plan_.header + 24);
  for (u64 slot = 0; slot <= std::min(mask, kMostEntries); ++slot) {
    u64 reference = 0;
    if (!read(table + 16 * slot, {reinterpret_cast<u8*>(&reference), sizeof reference})) break;
    if (reference != 0) tasks.push_back(word_at(read, reference + plan_.header));
  }
}

bool TaskRegistry::is_task_node(const ReadMemory& read, u64 node) {
  constexpr u64 kLargestTask = 256;
  for (u64 offset = plan_.header + 8 * CPYTHON_FIRST_TASK_WORD; offset < kLargestTask; offset += 8) {
    if (kind_of(plan_, read, node - offset) != CPYTHON_TASK) continue;
    node_offset_ = offset;
    return true;
  }
  return false;
}

// Only the extension module publishes the two offsets, so the list is known by holding a task.
void TaskRegistry::add_from_thread(const ReadMemory& read, u64 thread, std::vector<u64>& tasks) {
  const u64 first = plan_.thread_bytes;
  for (u64 offset = first; list_offset_ == 0 && offset < first + kPrivateThreadBytes; offset += 8) {
    const u64 head = thread + offset;
    const u64 node = word_at(read, head);
    if (node != 0 && node != head && is_linked_to(read, head, node) && is_task_node(read, node))
      list_offset_ = offset;
  }
  if (list_offset_ == 0) return;
  // A task that ends meanwhile breaks the list, so the rest is then reached from the other end.
  const u64 head = thread + list_offset_;
  for (const u64 link : {0, 8}) {
    HashMap<u64, bool> seen;
    u64 node = word_at(read, head + link);
    for (; node != 0 && node != head && tasks.size() < kMostEntries && seen.insert(node).second;
         node = word_at(read, node + link))
      tasks.push_back(node - node_offset_);
    if (node == head) break;
  }
}

}  // namespace rootward::cpython
