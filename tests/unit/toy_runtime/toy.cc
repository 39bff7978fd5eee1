// A whole runtime that no file of src/ knows of; see docs/adding-a-runtime.md.
// Its interpreter is the function toy_interpret, which keeps its calls in the variable toy_active_calls.
#include "runtimes/runtime.h"
#include "toy_runtime/plan.h"

namespace rootward::toy {
namespace {

constexpr FrameKind kToyKind{"toy", FrameKind::managed};

class ToyRuntime final : public Runtime {
 public:
  ToyRuntime(const MappedBinary& mapped, const ElfSymbol& loop, Host& host)
      : loop_start_(loop.address + mapped.bias),
        loop_size_(loop.size),
        has_plan_(mapped.has_plan),
        host_(host) {}

  bool claims(u64 address) override { return has_plan_ && in_loop(address); }

  void begin(const Capture& capture, u64 /*time*/, i32 /*tid*/) override { payload_ = capture.payload; }

  // The toy's frames take the place of the interpreter's.
  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    if (payload_.size() != sizeof(toy_calls)) return {Step::ended, StackEnd::runtime};
    const auto calls = load<toy_calls>(payload_.data());
    for (const u64 name : calls.names)
      if (name != 0) frames.push_back(frame_named_at(name));
    const std::optional<StackEnd> end = host_.step_native(cursor, memory);
    return end ? Step{Step::ended, *end} : Step{Step::moved};
  }

  const UnreadRuntime* unread_at(u64 address, CodeOrigin /*origin*/) override {
    return !has_plan_ && in_loop(address) ? &unread_ : nullptr;
  }

 private:
  bool in_loop(u64 address) const { return address - loop_start_ < loop_size_; }

  FrameId frame_named_at(u64 address) {
    std::array<u8, 16> bytes{};
    const std::string_view text = as_text(Bytes(bytes).first(host_.memory().read(address, bytes)));
    return host_.add_frame(
        {.lines = {{"toy:" + std::string(text.substr(0, text.find('\0')))}}, .kind = kToyKind});
  }

  u64 loop_start_;
  u64 loop_size_;
  bool has_plan_;
  Host& host_;
  const UnreadRuntime unread_{"Toy", "Toy frames need BPF."};
  Bytes payload_;
};

class ToyImage final : public RuntimeImage {
 public:
  ToyImage(const ElfSymbol& loop, const ElfSymbol& calls) : loop_(loop), calls_(calls) {}

  std::optional<rw_plan> plan(u64 bias) override {
    return make_plan(rw_toy_tag, toy_plan{calls_.address + bias});
  }

  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    return std::make_unique<ToyRuntime>(mapped, loop_, host);
  }

 private:
  ElfSymbol loop_;
  ElfSymbol calls_;
};

std::unique_ptr<RuntimeImage> recognise(const Binary& binary) {
  if (binary.elf()->find_section(".toy") == nullptr) return nullptr;
  const std::optional<ElfSymbol> loop = binary.find_symbol("toy_interpret");
  const std::optional<ElfSymbol> calls = binary.find_symbol("toy_active_calls");
  return loop && calls ? std::make_unique<ToyImage>(*loop, *calls) : nullptr;
}

}  // namespace

const RuntimeType& runtime_type() {
  static constexpr RuntimeType kType{recognise};
  return kType;
}

}  // namespace rootward::toy
