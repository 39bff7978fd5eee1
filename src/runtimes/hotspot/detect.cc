// HotSpot as a Runtime: found by libjvm's exported tables, and walked once it has started.
#include "runtimes/hotspot/walker.h"

namespace rootward {
namespace hotspot {
namespace {

class Jvm final : public Runtime {
 public:
  Jvm(const MappedBinary& libjvm, Host& host)
      : host_(host),
        arch_(libjvm.binary->elf()->arch()),
        library_address_(libjvm.bias),
        layout_reader_(std::in_place, libjvm, Target(host)) {}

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
    host_.note(reason + ", so its stacks have native frames only.");
    layout_reader_.reset();
  }

  Host& host_;
  Arch arch_;
  u64 library_address_;
  std::optional<LayoutReader> layout_reader_;  // Until the JVM has started.
  std::unique_ptr<Walker> walker_;
  u64 time_ = 0;
};

}  // namespace
}  // namespace hotspot

std::unique_ptr<Runtime> detect_hotspot(const MappedBinary& mapped, Host& host) {
  const Binary& binary = *mapped.binary;
  if (!host.is_live() || !base_name(binary.identity().path).starts_with("libjvm") ||
      !binary.find_symbol("gHotSpotVMStructs"))
    return nullptr;
  if (binary.elf()->arch() != Arch::other) return std::make_unique<hotspot::Jvm>(mapped, host);
  host.note(
      "Java frames are walked on x86-64 and aarch64 only, so this JVM's stacks have native frames only.");
  return nullptr;
}

}  // namespace rootward
