#include "runtimes/hotspot/parked_threads.h"

#include <numbers>

namespace rootward::hotspot {

ParkedThreads::ParkedThreads(const ObjectLayout& objects, Classes& classes, Walker& walker, Host& host,
                             WorkBudget& budget)
    : objects_(objects),
      classes_(classes),
      walker_(walker),
      host_(host),
      budget_(budget),
      heap_{objects.plan, std::bind_front(&ParkedThreads::word, this)} {}

// No thread parks or goes on while the collector has stopped the program, so the last listing serves then.
void ParkedThreads::list(const std::function<void(const ParkedTask&)>& visit) {
  constexpr std::array<std::size_t, 3> kMostThreads{512, 128, 32};
  constexpr u64 kLongestListing = 1'000'000'000;
  constexpr double kMostThreadsForOne = 1e6;  // A damaged heap can give any weight.
  budget_.renew({});
  deadline_ = monotonic_now() + kLongestListing;
  for (const std::size_t most : kMostThreads) {
    const u64 collections = count_collections();
    if (collections == JAVA_COLLECTING) break;
    const bool is_complete = read_all(most);
    const bool is_sound = count_collections() == collections;
    if (!is_complete)
      host_.note("Reading a JVM's parked virtual threads took too long, so some of their waits are missing.");
    if (is_sound || !is_complete || most == kMostThreads.back()) {
      last_ = is_sound ? std::move(found_) : std::vector<Found>{};
      break;
    }
  }
  // The weights' fractions carry over, from a random start, so that no stack is favoured.
  double owed = std::uniform_real_distribution()(random_);
  for (const Found& each : last_) {
    const auto count = static_cast<u64>(owed += std::min(each.weight, kMostThreadsForOne));
    owed -= static_cast<double>(count);
    if (count == 0) continue;
    visit({.kind = "virtual threads",
           .frames = each.frames,
           .end = each.is_whole ? StackEnd::root : StackEnd::runtime,
           .is_runnable = each.is_runnable,
           .count = count});
  }
}

u64 ParkedThreads::count_collections() const {
  return Heap{objects_.plan, [&](u64 address) { return Target(host_).value(address); }}.collections();
}

// False until the program has made a virtual thread. The states' numbers differ between releases.
bool ParkedThreads::find_classes() {
  if (is_runnable_.size() != 0) return true;
  const u64 collections = count_collections();
  virtual_thread_ = classes_.well_known("java/lang/VirtualThread");
  const u64 scheduler = static_address(virtual_thread_, "DEFAULT_SCHEDULER");
  if (scheduler != 0 && heap_.reference(scheduler) == 0) return false;
  containers_ = classes_.loaded("jdk/internal/vm/ThreadContainers");
  if (containers_ == 0) return false;
  const u64 node = classes_.loaded("java/util/concurrent/ConcurrentHashMap$Node");
  at_ = {classes_.field_offset(virtual_thread_, "state"),
         classes_.field_offset(virtual_thread_, "cont"),
         classes_.field_offset(virtual_thread_, "headStackableScopes"),
         classes_.field_offset(node, "key"),
         classes_.field_offset(node, "next"),
         classes_.field_offset(node, "hash")};
  const auto add_states = [&](std::initializer_list<const char*> names, bool is_runnable) {
    for (const char* name : names)
      if (const u64 address = static_address(virtual_thread_, name))
        if (const u32 state = heap_.integer(address)) is_runnable_[state] = is_runnable;
  };
  add_states({"PARKED", "TIMED_PARKED", "BLOCKED", "WAIT", "TIMED_WAIT"}, false);
  add_states({"RUNNABLE", "UNPARKED", "YIELDED", "UNBLOCKED"}, true);
  if (collections == JAVA_COLLECTING || count_collections() != collections) is_runnable_.clear();
  return is_runnable_.size() != 0;
}

// False if time ran out.
bool ParkedThreads::read_all(std::size_t most_threads) {
  constexpr std::size_t kFewestOfSet = 16;
  time_ = monotonic_now();
  lines_.clear();
  found_.clear();
  seen_.clear();
  sets_.clear();
  if (!find_classes()) return true;
  add_registered_sets();
  for (const u64 thread : objects_.platform_threads(Target(host_)))
    add_scopes(heap_.root(word(thread + objects_.plan.thread_object)), 1);
  for (std::size_t left = most_threads; !sets_.empty() && !is_late(); sets_.pop_front()) {
    const std::vector<Weighted> threads = keys_of(sets_.front(), std::max(left / sets_.size(), kFewestOfSet));
    left -= std::min(left, threads.size());
    for (const Weighted& thread : threads) add_thread(thread);
  }
  return !is_late();
}

// Those of executors and pools, and that of the threads which are in none.
void ParkedThreads::add_registered_sets() {
  constexpr std::size_t kMostContainers = 256;
  const u64 registry = heap_.reference(static_address(containers_, "CONTAINER_REGISTRY"));
  for (const Weighted& weak : keys_of({registry}, kMostContainers))
    add_container(member(weak.object, "referent"), weak.weight);
  const u64 root = heap_.reference(static_address(containers_, "ROOT_CONTAINER"));
  if (root == 0) return;
  if (const u64 threads = static_address(class_of(root), "VTHREADS"))
    sets_.push_back({heap_.reference(threads)});
  else if (static_address(class_of(root), "VTHREAD_COUNT") != 0)
    host_.note(
        "Under -Djdk.trackAllThreads=false a JVM lists only the virtual threads of executors and scopes, so "
        "the waits of the others are missing.");
}

// The container of a StructuredTaskScope is known only to the thread that opened it.
void ParkedThreads::add_scopes(u64 thread, double weight) {
  constexpr int kMostScopes = 64;
  u64 scope = thread != 0 && at_.scopes != 0 ? heap_.reference(thread + at_.scopes) : 0;
  for (int count = 0; scope != 0 && count < kMostScopes; ++count, scope = member(scope, "previous"))
    add_container(member(scope, "flock"), weight);
}

void ParkedThreads::add_container(u64 container, double weight) {
  for (const char* name : {"threads", "virtualThreads"})
    if (const u64 set = member(container, name); set != 0 && seen_.insert(set).second)
      sets_.push_back({set, weight});
}

// A virtual thread's hash is its id, so neighbouring bins are alike. Odd steps of the golden ratio spread a
// sample evenly, and come to each bin in the end. While a ConcurrentHashMap grows, the keys of a bin that has
// been moved are in two bins of the next table.
std::vector<ParkedThreads::Weighted> ParkedThreads::keys_of(Weighted set, std::size_t most) {
  constexpr u64 kMostBins = 1 << 18;
  constexpr i32 kMoved = -1;
  constexpr i32 kTree = -2;
  const u64 table = member(member(set.object, "map"), "table");
  const u64 length = table != 0 ? heap_.integer(table + objects_.array_length) : 0;
  if (length == 0) return {};
  const u64 first_bin = classes_.fixed_size(class_of(table));
  const u64 bin_size = objects_.plan.references == JAVA_NARROW ? sizeof(u32) : sizeof(u64);
  const auto bin = [&](u64 array, u64 index) {
    return heap_.reference(array + first_bin + index * bin_size);
  };
  const auto kind_of = [&](u64 node) {
    return node != 0 ? static_cast<i32>(heap_.integer(node + at_.hash)) : 0;
  };
  std::vector<Weighted> keys;
  const auto add_bin = [&](u64 node) {
    add_keys(kind_of(node) == kTree ? member(node, "first") : node, keys);
  };
  const u64 start = random_();
  const u64 stride = static_cast<u64>(static_cast<double>(length) / std::numbers::phi) | 1;
  u64 bins = 0;
  for (; bins < std::min(length, kMostBins) && keys.size() < most && !is_late(); ++bins) {
    const u64 index = (start + bins * stride) % length;
    const u64 node = bin(table, index);
    if (kind_of(node) != kMoved) {
      add_bin(node);
    } else if (const u64 next_table = member(node, "nextTable")) {
      add_bin(bin(next_table, index));
      add_bin(bin(next_table, index + length));
    }
  }
  for (Weighted& key : keys)
    key.weight = set.weight * static_cast<double>(length) / static_cast<double>(bins);
  return keys;
}

void ParkedThreads::add_keys(u64 node, std::vector<Weighted>& keys) {
  constexpr int kLongestBin = 64;
  for (int count = 0; node != 0 && count < kLongestBin; ++count, node = heap_.reference(node + at_.next))
    if (const u64 key = heap_.reference(node + at_.key); key != 0 && seen_.insert(key).second)
      keys.push_back({key});
}

void ParkedThreads::add_thread(Weighted thread) {
  std::optional<Found> found = read_thread(thread.object);
  // A method that is first met after some class was unloaded has its name only from then on.
  if (found && !std::ranges::all_of(found->frames, std::bind_front(&Walker::is_named, &walker_))) {
    time_ = monotonic_now();
    found = read_thread(thread.object);
  }
  add_scopes(thread.object, thread.weight);
  if (!found) return;
  found->weight = thread.weight;
  found_.push_back(std::move(*found));
}

std::optional<ParkedThreads::Found> ParkedThreads::read_thread(u64 thread) {
  const std::optional<Reading> reading = reading_of(thread);
  if (!reading || reading_of(thread) != reading) return std::nullopt;
  // The frames were read after the state.
  lines_.clear();
  if (heap_.integer(thread + at_.state) != reading->state) return std::nullopt;
  std::vector<Segment> copy;
  for (std::size_t index = 0; index < reading->bytes.size(); ++index)
    copy.push_back({reading->chunks[index].start, as_bytes(reading->bytes[index])});
  Found found{.is_runnable = *is_runnable_.find(reading->state)};
  found.is_whole = walker_.walk_parked(reading->chunks, copy, time_, found.frames);
  return found;
}

// Nothing if it is not a virtual thread that waits without a carrier.
std::optional<ParkedThreads::Reading> ParkedThreads::reading_of(u64 thread) {
  constexpr std::size_t kMostChunks = 4096;
  constexpr u64 kMostBytes = 8 << 20;
  lines_.clear();
  if (class_of(thread) != virtual_thread_) return std::nullopt;
  Reading reading{.state = heap_.integer(thread + at_.state)};
  if (is_runnable_.find(reading.state) == nullptr) return std::nullopt;
  const u64 continuation = heap_.reference(thread + at_.continuation);
  heap_.list_chunks(heap_.reference(continuation + objects_.plan.continuation_tail), kMostChunks,
                    reading.chunks);
  u64 room = kMostBytes;
  for (const java_chunk& chunk : reading.chunks) {
    reading.bytes.push_back(Target(host_).up_to(chunk.start, std::min<u64>(chunk.end - chunk.start, room)));
    room -= reading.bytes.back().size();
  }
  return reading.chunks.empty() ? std::nullopt : std::optional(std::move(reading));
}

// 0 if the object is null or has no such field.
u64 ParkedThreads::member(u64 object, const std::string& name) {
  const u64 offset = object != 0 ? classes_.field_offset(class_of(object), name) : 0;
  return offset != 0 ? heap_.reference(object + offset) : 0;
}

u64 ParkedThreads::static_address(u64 klass, const std::string& name) {
  const u64 offset = classes_.field_offset(klass, name);
  const u64 mirror = heap_.root(classes_.mirror_root(klass));
  return offset != 0 && mirror != 0 ? mirror + offset : 0;
}

// Once time has run out, all is null.
u64 ParkedThreads::word(u64 address) {
  const auto [line, is_new] = lines_.insert(address / kLineSize);
  if (is_new && !is_late()) *line = Target(host_).exactly(address / kLineSize * kLineSize, kLineSize);
  return field<u64>(*line, address % kLineSize);
}

}  // namespace rootward::hotspot
