// HotSpot as a Runtime: found by libjvm's exported tables, and walked once it has started.
#include "runtimes/hotspot/walker.h"

namespace rootward::hotspot {
namespace {

class Jvm final : public Runtime {
 public:
  Jvm(const MappedBinary& libjvm, Host& host)
      : host_(host),
        arch_(libjvm.binary->elf()->arch()),
        library_address_(libjvm.bias),
        layout_reader_(std::in_place, libjvm, Target(host)) {
    if (host.memory().kind() == TargetMemory::Kind::none)
      give_up("The input holds no JVM to read");
    else if (arch_ == Arch::other)
      give_up("Java frames are walked on x86-64 and aarch64 only");
  }

  // By the time a sample in generated code is walked, the JVM has started.
  bool claims(u64 address) override {
    if (layout_reader_) try_to_start();
    return walker_ && walker_->is_generated(address);
  }

  void begin(const Capture& capture, u64 time, i32 /*tid*/) override {
    time_ = time;
    if (walker_) walker_->begin(capture);
  }

  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    return walker_ ? walker_->walk(cursor, memory, time_, frames) : Step{};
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

 private:
  void try_to_start() {
    if (Target(host_).exactly(library_address_, 1).empty())
      return give_up("The JVM's memory cannot be read (it had exited, or reading it needs root)");
    const std::optional<Result<Layout>> layout = layout_reader_->read();
    if (!layout) return;
    if (!*layout) return give_up(layout->error().message);
    walker_ = (arch_ == Arch::x86_64 ? make_x86_64_walker : make_aarch64_walker)(**layout, host_);
    layout_reader_.reset();
  }

  void give_up(const std::string& reason) {
    unread_ = {"Java", reason + ", so Java stacks have native frames only."};
    layout_reader_.reset();
  }

  Host& host_;
  Arch arch_;
  u64 library_address_;
  std::optional<LayoutReader> layout_reader_;  // Until the JVM has started.
  std::unique_ptr<Walker> walker_;
  std::optional<UnreadRuntime> unread_;  // Once we have given up.
  u64 time_ = 0;
};

// libjvm's tables are filled in as it is loaded, so the file alone shows nothing more.
class JvmImage final : public RuntimeImage {
 public:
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
