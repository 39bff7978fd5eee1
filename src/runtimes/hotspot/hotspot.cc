// HotSpot as a Runtime: found by libjvm's exported tables, and walked once it has started.
#include "runtimes/hotspot/virtual_threads.h"

namespace rootward::hotspot {
namespace {

class Jvm final : public Runtime {
 public:
  Jvm(const MappedBinary& libjvm, Host& host)
      : host_(host),
        arch_(libjvm.binary->elf()->arch()),
        libjvm_(libjvm),
        layout_reader_(std::in_place, libjvm, Target(host)) {
    if (host.memory().kind() == TargetMemory::Kind::none)
      give_up("The input holds no JVM to read");
    else if (arch_ == Arch::other)
      give_up("Java frames are walked on x86-64 and aarch64 only");
  }

  bool claims(u64 address) override {
    if (layout_reader_) try_to_start();
    if (layout_reader_) return host_.is_anonymous_code(address) && layout_reader_->is_in_code_cache(address);
    return walker_ && walker_->is_generated(address);
  }

  void begin(const Capture& capture, u64 time, i32 /*tid*/) override {
    time_ = time;
    // Each sample that is taken before the plan is set lacks a virtual thread's frozen frames.
    if (layout_reader_ && libjvm_.has_plan) try_to_start();
    if (virtual_threads_) virtual_threads_->learn_from(capture);
    if (walker_) walker_->begin(capture);
  }

  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    if (!walker_ && layout_reader_) {
      if (!startup_frame_)
        startup_frame_ = host_.add_frame(
            {.lines = {{"[JVM start-up code]"}}, .kind = FrameKind::jit, .module_path = "[java]"});
      frames.push_back(*startup_frame_);
      return {Step::ended, StackEnd::runtime};
    }
    if (!walker_) return {};
    const Step step = walker_->walk(cursor, memory, time_, frames);
    if (!libjvm_.has_plan && walker_->has_met_barrier() && !std::exchange(has_told_of_chunks_, true))
      host_.note(
          "Some virtual threads had their older frames on the Java heap, which perf's dumps do not reach. "
          "Record as root, or with --call-graph ptrace.");
    return step;
  }

  std::optional<ChainFrame> name_in_chain(u64 address, bool is_return) override {
    // A chain comes without its time, which is about this long ago.
    constexpr u64 kUsualDelay = 10'000'000;
    const std::optional<FrameId> frame =
        walker_ ? walker_->name(address, is_return, monotonic_now() - kUsualDelay) : std::nullopt;
    return frame ? std::optional(ChainFrame{*frame}) : std::nullopt;
  }

  const UnreadRuntime* unread_at(u64 /*address*/, CodeOrigin origin) override {
    return origin == CodeOrigin::unnamed_jit && unread_ ? &*unread_ : nullptr;
  }

  void list_parked(const std::function<void(const ParkedTask&)>& visit) override {
    if (layout_reader_) try_to_start();
    if (virtual_threads_) virtual_threads_->list_parked(visit);
  }

 private:
  void try_to_start() {
    if (Target(host_).exactly(libjvm_.bias, 1).empty())
      return give_up("The JVM's memory cannot be read (it had exited, or reading it needs root)");
    const std::optional<Result<Layout>> layout = layout_reader_->read();
    if (!layout) return;
    if (!*layout) return give_up(layout->error().message);
    walker_ = (arch_ == Arch::x86_64 ? make_x86_64_walker : make_aarch64_walker)(**layout, host_);
    if ((*layout)->version >= VirtualThreads::kFirstVersion)
      virtual_threads_.emplace(libjvm_, **layout, *walker_, host_);
    layout_reader_.reset();
  }

  void give_up(const std::string& reason) {
    unread_ = {"Java", reason + ", so Java stacks have native frames only."};
    layout_reader_.reset();
  }

  Host& host_;
  Arch arch_;
  const MappedBinary libjvm_;
  std::optional<LayoutReader> layout_reader_;  // Until the JVM has started.
  std::unique_ptr<Walker> walker_;
  std::optional<VirtualThreads> virtual_threads_;
  std::optional<UnreadRuntime> unread_;  // Once we have given up.
  std::optional<FrameId> startup_frame_;
  u64 time_ = 0;
  bool has_told_of_chunks_ = false;
};

// libjvm's tables are filled in as it is loaded, so the file alone shows nothing more.
class JvmImage final : public RuntimeImage {
 public:
  std::optional<rw_plan> plan(u64 /*bias*/) override { return make_plan(rw_hotspot_tag, java_plan{}); }

  void collect(StoppedThread& thread, const rw_plan& plan, u64 sp) const override {
    copy_chunks(thread, load<java_plan>(plan.words), sp);
  }

  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    return std::make_unique<Jvm>(mapped, host);
  }
};

std::unique_ptr<RuntimeImage> recognise(const Binary& binary) {
  const bool is_jvm =
      base_name(binary.identity().path).starts_with("libjvm") && binary.find_symbol("gHotSpotVMStructs");
  return is_jvm ? std::make_unique<JvmImage>() : nullptr;
}

}  // namespace

const RuntimeType& runtime_type() {
  static constexpr RuntimeType kType{recognise};
  return kType;
}

}  // namespace rootward::hotspot
