// A whole runtime that no file of src/ knows of; see docs/adding-a-runtime.md.
// Its interpreter is the function toy_interpret, which keeps its calls in the variable toy_active_calls.
// Its tasks, each with calls of its own, are in toy_parked_tasks.
#include "runtimes/runtime.h"
#include "toy_runtime/plan.h"

namespace rootward::toy {
namespace {

constexpr FrameKind kToyKind{"toy", FrameKind::managed};

class ToyRuntime final : public Runtime {
 public:
  ToyRuntime(const MappedBinary& mapped, const ElfSymbol& loop, const ElfSymbol& tasks, Host& host)
      : loop_start_(loop.address + mapped.bias),
        loop_size_(loop.size),
        tasks_(tasks.address + mapped.bias),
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

  // A sample is labelled with its outer call.
  const Labels* sample_labels() override {
    if (payload_.size() != sizeof(toy_calls)) return nullptr;
    labels_ = labels_of(load<toy_calls>(payload_.data()));
    return &labels_;
  }

  void list_parked(const std::function<void(const ParkedTask&)>& visit) override {
    std::array<u8, sizeof(toy_tasks)> bytes{};
    host_.memory().read(tasks_, bytes);
    for (const toy_calls& task : load<toy_tasks>(bytes.data()).tasks) {
      if (task.names[0] == 0) continue;
      const FrameId frames[] = {frame_named_at(task.names[0]), frame_named_at(task.names[1])};
      visit({.kind = "toy tasks", .frames = frames, .labels = labels_of(task)});
    }
  }

 private:
  bool in_loop(u64 address) const { return address - loop_start_ < loop_size_; }

  std::string name_at(u64 address) {
    std::array<u8, 16> bytes{};
    const std::string_view text = as_text(Bytes(bytes).first(host_.memory().read(address, bytes)));
    return std::string(text.substr(0, text.find('\0')));
  }

  FrameId frame_named_at(u64 address) {
    const std::string name = name_at(address);
    if (!frames_.contains(name))
      frames_[name] = host_.add_frame({.lines = {{"toy:" + name}}, .kind = kToyKind});
    return frames_[name];
  }

  Labels labels_of(const toy_calls& calls) {
    return calls.names[1] != 0 ? Labels{{"job", name_at(calls.names[1])}} : Labels{};
  }

  u64 loop_start_;
  u64 loop_size_;
  u64 tasks_;
  bool has_plan_;
  Host& host_;
  const UnreadRuntime unread_{"Toy", "Toy frames need BPF."};
  Bytes payload_;
  Labels labels_;
  std::map<std::string, FrameId> frames_;
};

class ToyImage final : public RuntimeImage {
 public:
  ToyImage(const ElfSymbol& loop, const ElfSymbol& calls, const ElfSymbol& tasks)
      : loop_(loop), calls_(calls), tasks_(tasks) {}

  std::optional<rw_plan> plan(u64 bias) override {
    return make_plan(rw_toy_tag, toy_plan{calls_.address + bias});
  }

  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    return std::make_unique<ToyRuntime>(mapped, loop_, tasks_, host);
  }

 private:
  ElfSymbol loop_;
  ElfSymbol calls_;
  ElfSymbol tasks_;
};

std::unique_ptr<RuntimeImage> recognise(const Binary& binary) {
  if (binary.elf()->find_section(".toy") == nullptr) return nullptr;
  const std::optional<ElfSymbol> loop = binary.find_symbol("toy_interpret");
  const std::optional<ElfSymbol> calls = binary.find_symbol("toy_active_calls");
  const std::optional<ElfSymbol> tasks = binary.find_symbol("toy_parked_tasks");
  return loop && calls && tasks ? std::make_unique<ToyImage>(*loop, *calls, *tasks) : nullptr;
}

}  // namespace

const RuntimeType& runtime_type() {
  static constexpr RuntimeType kType{recognise};
  return kType;
}

}  // namespace rootward::toy
