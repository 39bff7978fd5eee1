// This program holds a toy interpreter, and profiles itself with the toy runtime in the list.
#include <gmock/gmock.h>
#include <ucontext.h>
#include <unistd.h>

#include <map>

#include "collectors/waits/parked_tasks.h"
#include "formats/recording/recording.h"
#include "input/read_profile.h"
#include "model/label_limit.h"
#include "os/output_file.h"
#include "process/live_process.h"
#include "resolve/early_plans.h"
#include "resolve/resolver.h"
#include "toy_runtime/plan.h"

extern "C" {
[[gnu::section(".toy"), gnu::used]] toy_calls toy_active_calls{};
[[gnu::used]] toy_tasks toy_parked_tasks{};

[[gnu::noinline]] void toy_interpret(const std::function<void()>& builtin) {
  static const char kNames[2][16] = {"inner", "outer"};
  toy_active_calls = {{reinterpret_cast<__u64>(kNames[0]), reinterpret_cast<__u64>(kNames[1])}};
  builtin();
  toy_active_calls = {};
}
}

namespace rootward {
namespace toy {
const RuntimeType& runtime_type();
}

namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Stands for the BPF program's maps.
class PlanStore final : public ProcessControl {
 public:
  bool set(i32 pid, const rw_process& settings) override {
    plans[pid] = settings.plans.slots[0];
    return true;
  }
  void forget(i32 pid) override { plans.erase(pid); }
  void add_program_plan(const rw_program& /*program*/, const rw_plan& plan) override {
    early.push_back(plan);
  }

  std::map<i32, rw_plan> plans;
  std::vector<rw_plan> early;
};

class Toy : public testing::Test, public SampleSink {
 protected:
  static RuntimeList runtimes() {
    static const RuntimeType kCounted{[](const Binary& binary) {
      auto image = toy::runtime_type().recognise(binary);
      recognitions += image != nullptr ? 1 : 0;
      return image;
    }};
    RuntimeList list = built_in_runtimes();
    list.push_back(&kCounted);
    return list;
  }

  void add(const Sample& sample) override { given_.push_back(sample); }

  void map_ourselves_as(i32 pid) {
    for (MappingEvent& mapping : describe_running_process(::getpid()).mappings) {
      mapping.pid = pid;
      resolver_.on_mapping(mapping);
    }
  }

  // Does what the BPF program would, here and now. Gives the stack's names, outermost first.
  [[gnu::noinline]] std::string sample() {
    ucontext_t context;
    ::getcontext(&context);
    Capture capture;
#ifdef __aarch64__
    capture.registers.pc = context.uc_mcontext.pc;
    const u64 sp = context.uc_mcontext.sp;
    capture.registers.set(aarch64::sp, sp);
    capture.registers.set(aarch64::fp, context.uc_mcontext.regs[aarch64::fp]);
#else
    capture.registers.pc = context.uc_mcontext.gregs[REG_RIP];
    const u64 sp = context.uc_mcontext.gregs[REG_RSP];
    capture.registers.set(x86_64::rsp, sp);
    capture.registers.set(x86_64::rbp, context.uc_mcontext.gregs[REG_RBP]);
#endif
    std::vector<u8> stack(1 << 20);
    const Segment segment{sp, Bytes(stack).first(read_process_memory(::getpid(), sp, stack))};
    capture.segments = {&segment, 1};

    std::string payload;
    append_raw(payload, rw_payload{12345, sizeof(u64)});  // Another runtime's.
    append_raw(payload, u64{1});
    if (const auto plan = store_.plans.find(::getpid()); plan != store_.plans.end()) {
      append_raw(payload, rw_payload{plan->second.tag, sizeof(toy_calls)});
      append_raw(payload, *reinterpret_cast<const toy_calls*>(load<toy_plan>(plan->second.words).calls));
    }
    capture.payload = as_bytes(payload);

    const RawSample raw{.pid = ::getpid(), .tid = ::getpid(), .capture = &capture};
    resolver_.begin_batch(walking_threads_);
    resolver_.on_sample(raw);
    resolver_.end_batch();
    resolver_.name_frames();
    const Sample resolved = given_.back();
    end_ = resolved.end;
    last_ = resolved;
    return spell(resolved.stack);
  }

  std::string spell(StackId stack) {
    std::vector<FrameId> frames;
    profile_.stacks.frames(stack, frames);
    std::string text;
    for (const FrameId frame : frames)
      text.append(
              profile_.frames.string(profile_.frames.function(profile_.frames.lines(frame)[0].function).name))
          .append(";");
    return text;
  }

  std::string sample_in_interpreter() {
    std::string stack;
    toy_interpret([&] { stack = sample(); });
    return stack;
  }

  static inline int recognitions = 0;
  Sample last_;
  std::vector<Sample> given_;
  unsigned walking_threads_ = 1;
  PlanStore store_;
  Profile profile_;
  Resolver resolver_{{.search = {.live = true}, .inline_frames = false}, profile_, *this, runtimes()};
  StackEnd end_ = StackEnd::unverified;
};

TEST_F(Toy, ItsFramesStandAmongTheNativeOnes) {
  resolver_.control_capture_with(store_);
  map_ourselves_as(::getpid());
  EXPECT_THAT(sample_in_interpreter(), HasSubstr("sample_in_interpreter;toy:outer;toy:inner;"));
  EXPECT_EQ(end_, StackEnd::root);
}

TEST_F(Toy, ItsKindComesOutOfARecordingByName) {
  resolver_.control_capture_with(store_);
  map_ourselves_as(::getpid());
  sample_in_interpreter();
  last_.event = profile_.intern_event({"cycles"});

  const std::string path = testing::TempDir() + "toy-" + std::to_string(::getpid());
  Result<OutputFile> out = OutputFile::create(path);
  ASSERT_TRUE(out);
  RecordingWriter writer(profile_, [&](std::string_view bytes) { out->write(bytes); });
  writer.add(last_);
  writer.finish();
  ASSERT_TRUE(out->commit());
  Profile read;
  SampleList list;
  EXPECT_TRUE(read_profile(path, {}, read, list));
  ::unlink(path.c_str());
  ASSERT_EQ(list.samples.size(), 1U);

  std::vector<FrameId> frames;
  read.stacks.frames(list.samples[0].stack, frames);
  std::vector<std::string> managed;
  for (const FrameId frame : frames) {
    const Function& function = read.frames.function(read.frames.lines(frame)[0].function);
    if (is_managed(function.kind))
      managed.push_back(
          std::string(read.frames.string(function.name)).append(" is ").append(name_of(function.kind)));
  }
  EXPECT_THAT(managed, ElementsAre("toy:outer is toy", "toy:inner is toy"));
}

TEST_F(Toy, WithoutItsPlanOnlyTheStacksThroughItsInterpreterAreMarked) {
  map_ourselves_as(::getpid());
  EXPECT_THAT(sample(), Not(HasSubstr("not read")));
  EXPECT_EQ(end_, StackEnd::root);
  EXPECT_THAT(profile_.notes, Not(Contains("Toy frames need BPF.")));

  EXPECT_THAT(sample_in_interpreter(),
              HasSubstr("sample_in_interpreter;[Toy: frames not read];toy_interpret;"));
  EXPECT_EQ(end_, StackEnd::unread_runtime);
  EXPECT_THAT(profile_.notes, Contains("Toy frames need BPF."));
}

TEST_F(Toy, AChainIsMarkedOnceForEachRunOfInterpreterFrames) {
  map_ourselves_as(::getpid());
  const u64 loop = reinterpret_cast<u64>(&toy_interpret) + 4;
  const u64 other = reinterpret_cast<u64>(&task_exists) + 4;
  const u64 chain[] = {loop, loop, other, loop};
  for (int round = 0; round < 2; ++round) {  // The second shares its callers with the first.
    const Sample resolved = resolver_.resolve({.pid = ::getpid(), .tid = ::getpid(), .user_chain = chain});
    EXPECT_EQ(spell(resolved.stack),
              "[Toy: frames not read];toy_interpret;rootward::task_exists;"
              "[Toy: frames not read];toy_interpret;toy_interpret;");
    EXPECT_EQ(resolved.end, StackEnd::unread_runtime);
  }
}

TEST_F(Toy, AFileIsRecognisedOnceForAllItsProcesses) {
  recognitions = 0;
  resolver_.control_capture_with(store_);
  map_ourselves_as(::getpid());
  resolver_.on_task({.kind = TaskEvent::fork, .pid = -7, .tid = -7, .parent_pid = ::getpid()});
  resolver_.resolve({.pid = -7, .tid = -7, .user_chain = std::array<u64, 1>{1}});
  EXPECT_EQ(recognitions, 1);
  EXPECT_EQ(store_.plans.size(), 2U);

  resolver_.on_task({.kind = TaskEvent::exec, .pid = -7, .tid = -7});
  EXPECT_EQ(store_.plans.size(), 1U);
}

TEST_F(Toy, ASampleHasItsOwnLabelsOnAnyWalkingThread) {
  resolver_.control_capture_with(store_);
  map_ourselves_as(::getpid());
  for (const unsigned threads : {1, 2}) {
    walking_threads_ = threads;
    sample_in_interpreter();
    EXPECT_EQ(profile_.labels[last_.labels], (Labels{{"job", "outer"}}));
    sample();
    EXPECT_EQ(last_.labels, 0U);
  }
}

TEST(LabelLimit, KeysWithFewValuesOutlastThoseWithMany) {
  LabelTable table;
  LabelLimit limit;
  const auto labels = [](int request) {
    return Labels{{"request", std::to_string(request) + std::string(4000, '.')},
                  {"odd", request % 2 ? "y" : "n"}};
  };
  EXPECT_EQ(table[limit.intern(labels(0), table)], labels(0));
  EXPECT_EQ(limit.note(), nullptr);
  for (int request = 0; request < 10'000; ++request) limit.intern(labels(request), table);
  EXPECT_LT(table.memory(), LabelLimit::kLargeTable + 10'000);
  EXPECT_EQ(table[limit.intern(labels(10'001), table)], (Labels{{"request", "[too many]"}, {"odd", "y"}}));
  EXPECT_NE(limit.note(), nullptr);

  for (int key = 0; key < 10'000; ++key) limit.intern({{labels(key)["request"] + "key", ""}}, table);
  EXPECT_LT(table.memory(), 2 * LabelLimit::kLargeTable + 10'000);
}

// The looks are real, but their clock is the test's.
class ToyTasks : public Toy, public ProgramListener {
 protected:
  static constexpr u64 kMs = 1'000'000;
  static constexpr u64 kStart = 5000 * kMs;

  ToyTasks() { resolver_.tell_of_programs(*this); }
  ~ToyTasks() override { toy_parked_tasks = {}; }

  void on_runtime(i32 pid, u64 /*time*/) override { parked_.add_process(pid, kStart); }
  void on_program_end(i32 pid, u64 time) override { parked_.end_process(pid, time); }

  static void park(int count, const char* job) {
    toy_parked_tasks = {};
    for (int task = 0; task < count; ++task)
      toy_parked_tasks.tasks[task] = {{reinterpret_cast<__u64>("wait"), reinterpret_cast<__u64>(job)}};
  }

  void run_until(u64 milliseconds) {
    for (; now_ < kStart + milliseconds * kMs; now_ += kMs) parked_.look(now_ - 2 * kMs, now_);
  }

  // In milliseconds, by the label "job".
  std::map<std::string, double> take_totals() {
    std::map<std::string, double> totals;
    for (const Sample& wait : std::exchange(given_, {})) {
      EXPECT_EQ(profile_.threads[wait.thread].comm, "[toy tasks]");
      EXPECT_EQ(profile_.threads[wait.thread].tid, -1);
      EXPECT_EQ(profile_.labels[wait.labels]["parked"], "toy tasks");
      EXPECT_EQ(profile_.stacks.depth(wait.stack), 2U);
      totals[profile_.labels[wait.labels]["job"]] += static_cast<double>(wait.value) / kMs;
    }
    return totals;
  }

  u64 now_ = kStart;
  ParkedTasks parked_{resolver_, *this, 0, 0};
};

TEST_F(ToyTasks, ThoseThatStayParkedAreOneSampleForTheProgramsWholeLife) {
  park(3, "idle");
  resolver_.control_capture_with(store_);
  resolver_.thread(::getpid(), ::getpid());
  map_ourselves_as(::getpid());
  run_until(1000);
  resolver_.on_task({.kind = TaskEvent::exit, .time = now_, .pid = ::getpid(), .tid = ::getpid()});
  ASSERT_EQ(given_.size(), 1U);
  EXPECT_EQ(spell(given_[0].stack), "toy:idle;toy:wait;");
  EXPECT_EQ(given_[0].count, 3);
  EXPECT_THAT(take_totals(), ElementsAre(std::pair("idle", 3000)));
  EXPECT_EQ(parked_.look(now_, now_), ParkedTasks::kNever);
}

TEST_F(ToyTasks, AStrictRhythmIsMeasuredWithoutBias) {
  resolver_.control_capture_with(store_);
  map_ourselves_as(::getpid());
  for (u64 time = 0; time < 100'000; time += 50) {
    park(1, "short");
    run_until(time + 10);
    park(1, "long");
    run_until(time + 50);
  }
  parked_.stop(now_);
  auto totals = take_totals();
  EXPECT_NEAR(totals["short"] + totals["long"], 100'000, 0.1);
  EXPECT_NEAR(totals["short"], 20'000, 6000);  // The standard error is under 1000.
}

TEST_F(ToyTasks, ACutAndASweepLoseNothing) {
  park(2, "idle");
  resolver_.leave_frames_unnamed();
  resolver_.control_capture_with(store_);
  map_ourselves_as(::getpid());
  for (const u64 end : {2000, 4000, 6000}) {
    run_until(end);
    parked_.cut(now_);
    EXPECT_THAT(take_totals(), ElementsAre(std::pair("idle", 4000)));
    profile_.labels.intern({{"used", "once"}});
    std::vector<Sample*> held;
    parked_.list_held(held);
    resolver_.sweep(now_, held);
    EXPECT_EQ(profile_.labels.size(), 2U);
  }
}

TEST_F(ToyTasks, ALookAfterAnExecCountsForNothing) {
  park(1, "of another program");
  resolver_.control_capture_with(store_);
  map_ourselves_as(::getpid());
  parked_.look(kStart, kStart + 5 * kMs);
  resolver_.on_task({.kind = TaskEvent::exec, .time = kStart + kMs, .pid = ::getpid(), .tid = ::getpid()});
  parked_.stop(kStart + 100 * kMs);
  EXPECT_THAT(given_, ElementsAre());
}

TEST_F(ToyTasks, AProcessWithoutARuntimeIsNeverLookedAt) {
  resolver_.control_capture_with(store_);
  resolver_.on_mapping({.pid = ::getpid(), .start = 4096, .length = 4096, .file = {"//anon"}});
  EXPECT_EQ(parked_.look(kStart, kStart), ParkedTasks::kNever);
}

// As a core file would be.
class FrozenMemory final : public TargetMemory {
 public:
  Kind kind() const override { return Kind::snapshot; }
  std::size_t read(u64 /*address*/, std::span<u8> into) override {
    return std::string_view("frozen").copy(reinterpret_cast<char*>(into.data()), into.size());
  }
};

TEST_F(Toy, ItReadsWhateverMemoryTheResolverIsGiven) {
  resolver_.control_capture_with(store_);
  resolver_.read_memory_with([](i32 /*pid*/) { return std::make_unique<FrozenMemory>(); });
  map_ourselves_as(::getpid());
  EXPECT_THAT(sample_in_interpreter(), HasSubstr(";toy:frozen;toy:frozen;"));
}

TEST_F(Toy, APlanWithAnAddressIsFiledEarlyForItsOwnProcessOnly) {
  EarlyPlans early(store_, runtimes());
  early.prepare_launch({"/proc/self/exe"});
  EXPECT_THAT(store_.early, ElementsAre());
  for (const MappingEvent& mapping : describe_running_process(::getpid()).mappings) early.on_mapping(mapping);
  ASSERT_EQ(store_.early.size(), 1U);
  EXPECT_EQ(store_.early[0].pid, static_cast<u32>(::getpid()));
  EXPECT_EQ(store_.early[0].words[0], reinterpret_cast<u64>(&toy_active_calls));
}

}  // namespace
}  // namespace rootward
