// ring_replay CPUS COMMAND...: what a large machine's samples cost the recorder.
//
// It runs the command on CPU 0 and keeps its ring's records. Each of CPUS pretended CPUs then plays those
// over and over under new process ids, each starting at another point. Once all are busy, one length of the
// command is timed: from the records to the queue, and from the queue into a file, with one walking thread
// and with two.
#include <fcntl.h>
#include <fmt/core.h>

#include <variant>

#include "collectors/cpu/bpf_sampler.h"
#include "resolve/resolver.h"
#include "sinks/file/file_sink.h"

namespace rootward {
namespace {

constexpr u64 kPeriod = 1'001'001;
constexpr u64 kRound = 10'000'000;

// Above the kernel's largest, so that none is a real process's.
constexpr i32 kFirstPretendedId = 5'000'000;
constexpr i32 kIdsOfACopy = 1000;

struct Item {
  u64 time = 0;
  std::variant<std::string, MappingEvent, TaskEvent> content;  // The first is a record of the ring.
};

class Traffic final : public Source, public EventSink {
 public:
  Traffic(std::vector<Item>& items, SampledEvents events, BpfRing ring)
      : items_(items), events_(std::move(events)), ring_(std::move(ring)) {}

  Result<> start() override {
    RW_TRY(events_.open({.cpu = 0}));
    events_.enable();
    return {};
  }

  void drain(RecordQueue& /*queue*/) override {
    ring_.drain([this](Bytes record) {
      const auto piece = load<rw_piece>(record.data());
      if (piece.type < RW_FIRST_OWN_TYPE) items_.push_back({piece.time, std::string(as_text(record))});
    });
  }

  void on_mapping(const MappingEvent& mapping) override { items_.push_back({mapping.time, mapping}); }
  void on_task(const TaskEvent& task) override { items_.push_back({task.time, task}); }
  void on_sample(const RawSample& /*sample*/) override {}

 private:
  std::vector<Item>& items_;
  SampledEvents events_;
  BpfRing ring_;
};

// In time order, from 0 on.
Result<std::vector<Item>> capture_traffic(const std::vector<std::string>& command) {
  Target target{.launch = {.command = {"taskset", "-c", "0"}}};
  target.launch.command.insert(target.launch.command.end(), command.begin(), command.end());
  RW_ASSIGN(const auto session, Session::create(target));
  RW_ASSIGN(const TargetFilter filter, TargetFilter::create(*session, false));
  SharedMaps maps;
  RW_ASSIGN(const auto capture, load_sampler_program({}, {}, filter, maps));
  const BpfObject& object = capture->object();
  RW_ASSIGN(const UniqueFd new_tasks, object.attach("on_new_task", "task_newtask"));
  RW_ASSIGN(EventSpec clock, parse_event("cpu-clock"));
  clock.attribute.freq = 0;
  clock.attribute.sample_period = kPeriod;
  RW_ASSIGN(BpfRing ring, BpfRing::map(UniqueFd(::fcntl(object.map("rw_first_ring"), F_DUPFD_CLOEXEC, 0)),
                                       size_buffers(1, 0, kDefaultStackBudget).ring_bytes));
  std::vector<Item> items;
  auto owned = std::make_unique<Traffic>(
      items, SampledEvents({{clock}}, session->side_band().rings(), object.program("on_sample")),
      std::move(ring));
  Traffic& traffic = *owned;
  session->add(std::move(owned));
  RW_TRY(session->start());
  session->run();
  for (LiveRecords records; session->queue().take(records);)
    for (const auto& record : records) record->deliver(traffic);
  std::erase_if(items, [](const Item& item) { return item.time == 0; });
  if (session->finish() != 0 || items.empty()) return Error{"the command failed", ""};
  std::ranges::stable_sort(items, {}, &Item::time);
  for (const u64 start = items.front().time; Item & item : items) item.time -= start;
  return items;
}

class PretendedCpu {
 public:
  PretendedCpu(const std::vector<Item>& items, u32 cpu, u64 start)
      : items_(items), cpu_(cpu), start_(start) {}

  // Adds what happens before `end`.
  void play(u64 end, i32& next_id, std::vector<std::string>& ring, LiveRecords& events) {
    while (start_ + items_[next_].time < end) {
      if (next_ == 0) first_id_ = next_id += kIdsOfACopy;
      const u64 time = start_ + items_[next_].time;
      std::visit([&](auto content) { add(std::move(content), time, ring, events); }, items_[next_].content);
      if (++next_ < items_.size()) continue;
      next_ = 0;
      start_ = time + 1;
    }
  }

 private:
  i32 id(i32 real) const { return first_id_ + real % kIdsOfACopy; }

  void add(std::string record, u64 time, std::vector<std::string>& ring, LiveRecords& /*events*/) const {
    auto* piece = reinterpret_cast<rw_piece*>(record.data());
    *piece = {piece->type, static_cast<u32>(id(static_cast<i32>(piece->global_tid))), time};
    if (piece->type >= RW_NEW_PAGE && piece->type <= RW_ABSENT_PAGES)
      reinterpret_cast<rw_pages*>(piece)->cpu = cpu_;
    if (auto* sample = reinterpret_cast<rw_sample*>(piece); piece->type == RW_SAMPLE) {
      sample->pid = id(static_cast<i32>(sample->pid));
      sample->tid = id(static_cast<i32>(sample->tid));
      sample->cpu = cpu_;
    }
    ring.push_back(std::move(record));
  }

  void add(MappingEvent mapping, u64 time, std::vector<std::string>& /*ring*/, LiveRecords& events) const {
    mapping.time = time;
    mapping.pid = id(mapping.pid);
    events.push_back(live_record(std::move(mapping)));
  }

  void add(TaskEvent task, u64 time, std::vector<std::string>& /*ring*/, LiveRecords& events) const {
    task.time = time;
    for (i32* each : {&task.pid, &task.tid, &task.parent_pid, &task.parent_tid}) *each = id(*each);
    events.push_back(live_record(std::move(task)));
  }

  const std::vector<Item>& items_;
  const u32 cpu_;
  u64 start_;
  std::size_t next_ = 0;
  i32 first_id_ = 0;
};

class Counter final : public SampleSink {
 public:
  explicit Counter(Sink& next) : next_(next) {}

  void add(const Sample& sample) override {
    ++samples;
    whole += is_truncated(sample.end) ? 0 : 1;
    next_.add(sample);
  }

  u64 samples = 0;
  u64 whole = 0;

 private:
  Sink& next_;
};

Result<> replay(const std::vector<Item>& items, u32 cpu_count, unsigned threads) {
  const u64 length = items.back().time;
  const u64 origin = monotonic_now();
  std::vector<PretendedCpu> cpus;
  for (u32 cpu = 0; cpu < cpu_count; ++cpu) cpus.emplace_back(items, cpu, origin + length * cpu / cpu_count);
  RW_ASSIGN(const auto file, FileSink::create("replay.data"));
  Counter counter(*file);
  Profile profile;
  profile.intern_event({"cpu-clock"});
  const SymbolOptions symbols{.search = {.live = true}};
  Resolver resolver(symbols, profile, counter);
  resolver.read_memory_with(open_no_memory);
  const RunTables tables{profile, resolver.leave_frames_unnamed(), symbols};
  file->start(tables, origin);

  SampleAssembler assembler(size_buffers(1, 0, 0).mirror_slots, RW_MOST_KERNEL_FRAMES);
  RecordQueue queue;
  i32 next_id = kFirstPretendedId;
  u64 draining = 0;
  u64 walking = 0;
  for (u64 end = kRound; end < 2 * length; end += kRound) {
    if (end <= length) draining = walking = counter.samples = counter.whole = 0;
    std::vector<std::string> ring;
    LiveRecords records;
    for (PretendedCpu& cpu : cpus) cpu.play(origin + end, next_id, ring, records);
    const u64 start = monotonic_now();
    for (const std::string& record : ring)
      if (assembler.add(as_bytes(record))) queue.add(assembler.finish(load<rw_sample>(record.data())));
    for (auto& event : records) queue.add(std::move(event));
    queue.release_up_to(origin + end);
    const u64 drained = monotonic_now();
    queue.take(records);
    resolver.begin_batch(threads);
    for (const auto& record : records) record->deliver(resolver);
    resolver.end_batch();
    records.clear();
    file->pause(true);
    draining += drained - start;
    walking += monotonic_now() - drained;
  }
  fmt::print(R"({{"threads": {}, "samples": {}, "whole": {}, "draining_ns": {}, "walking_ns": {}}})"
             "\n",
             threads, counter.samples, counter.whole, draining, walking);
  std::vector<std::string> notes;
  return file->finish(monotonic_now(), notes);
}

Result<> run(u32 cpus, const std::vector<std::string>& command) {
  RW_ASSIGN(const std::vector<Item> items, capture_traffic(command));
  for (const unsigned threads : {1, 2, 1, 2}) RW_TRY(replay(items, cpus, threads));
  return {};
}

}  // namespace
}  // namespace rootward

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  const auto done = rootward::run(std::stoul(argv[1]), {argv + 2, argv + argc});
  if (!done) fmt::print(stderr, "ring_replay: {}\n", done.error().message);
  return done ? 0 : 1;
} catch (const std::exception& failure) {
  std::fputs(failure.what(), stderr);
  return 1;
}
