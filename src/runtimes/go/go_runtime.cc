#include "runtimes/go/go_runtime.h"

#include <fmt/core.h>

#include "isa/abi.h"
#include "runtimes/go/stopped_copy.h"

namespace rootward::go {
namespace {

// A thread that was found waiting, and for which no BPF program has run. It is read where it stands.
class WaitingThread final : public StoppedThread {
 public:
  WaitingThread(const Capture& capture, bool is_main, TargetMemory& memory)
      : capture_(capture), is_main_(is_main), memory_(memory) {}

  const Registers& registers() const override { return capture_.registers; }
  u64 tls_base() const override { return capture_.tls_base; }
  bool is_main_thread() const override { return is_main_; }
  bool read(u64 address, std::span<u8> into) override { return memory_.read(address, into) == into.size(); }
  void copy_range(u64 /*start*/, u64 /*end*/) override {}
  void add_payload(u32 /*tag*/, Bytes payload) override { labels = load<go_thread>(payload.data()).labels; }
  bool is_new(u64 /*key*/) override { return true; }

  u64 labels = 0;

 private:
  const Capture& capture_;
  bool is_main_;
  TargetMemory& memory_;
};

class GoRuntime final : public Runtime {
 public:
  GoRuntime(std::unique_ptr<Walker> walker, const go_plan& plan, const GoroutineGlobals* globals,
            MappedBinary mapped, Host& host)
      : walker_(std::move(walker)), plan_(plan), globals_(globals), mapped_(std::move(mapped)), host_(host) {}

  bool claims(u64 address) override { return walker_->claims(address); }

  void begin(const Capture& capture, u64 time, i32 tid) override {
    walker_->begin(capture, time, tid);
    labels_.clear();
    if (plan_.g_labels == 0) return;
    if (capture.payload.size() == sizeof(go_thread)) {
      const u64 address = load<go_thread>(capture.payload.data()).labels;
      if (address != 0) labels_ = read_copied_labels(address, plan_, Memory(capture.segments), mapped_);
    } else if (capture.later_time != 0 && capture.beyond_copy != StackEnd::dump_end) {
      WaitingThread thread(capture, tid == host_.pid(), host_.memory());
      collect_from(thread, make_plan(rw_go_tag, plan_), capture.registers[abi_of(capture.arch).sp]);
      labels_ = read_labels(thread.labels, plan_, std::bind_front(&WaitingThread::read, &thread));
    }
  }

  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    return walker_->step(cursor, memory, frames);
  }

  std::optional<ChainFrame> name_in_chain(u64 address, bool is_return) override {
    return walker_->name_in_chain(address, is_return);
  }

  const Labels* sample_labels() override { return &labels_; }

  void list_parked(const std::function<void(const ParkedTask&)>& visit) override {
    if (globals_ == nullptr) {
      if (!std::exchange(has_noted_, true))
        host_.note(fmt::format("Rootward cannot find the goroutines of {}, so their waits are missing.",
                               base_name(mapped_.binary->identity().path)));
      return;
    }
    if (!goroutines_) goroutines_.emplace(*globals_, plan_, mapped_.bias, *walker_, host_);
    goroutines_->list(visit);
  }

 private:
  const std::unique_ptr<Walker> walker_;
  const go_plan plan_;
  const GoroutineGlobals* const globals_;
  const MappedBinary mapped_;
  Host& host_;
  Labels labels_;
  std::optional<Goroutines> goroutines_;
  bool has_noted_ = false;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(std::unique_ptr<Walker> walker, const go_plan& plan,
                                      const GoroutineGlobals* globals, const MappedBinary& mapped,
                                      Host& host) {
  return std::make_unique<GoRuntime>(std::move(walker), plan, globals, mapped, host);
}

}  // namespace rootward::go
