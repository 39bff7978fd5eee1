#include "runtimes/cpython/greenlet.h"

#include "binary/plt.h"
#include "runtimes/cpython/processor.h"

namespace rootward::cpython {
namespace {

class GreenletRoots final : public Runtime {
 public:
  GreenletRoots(MappedBinary mapped, Host& host)
      : mapped_(std::move(mapped)), elf_(*mapped_.binary->elf()), stubs_(*mapped_.binary), host_(host) {}

  bool claims(u64 address) override {
    const std::optional<u64> linked = host_.linked_address(*mapped_.binary, address);
    if (!linked) return false;
    const ElfSymbol function = mapped_.binary->function_at(*linked).value_or(ElfSymbol{});
    const auto is_in = [&](std::string_view name) {
      return function.size != 0 && function.name.find(name) != name.npos;
    };
    // A switch overwrites the stack and the thread's state one after the other. Meanwhile the thread is in
    // neither greenlet.
    return is_in("inner_bootstrap") || is_in("g_switchstack") || is_in_stack_switch(address) ||
           is_after_call_of_run(*linked);
  }

  Step step(Cursor& cursor, const Memory& /*memory*/, std::vector<FrameId>& frames) override {
    frames.push_back(host_.native_frame(cursor.registers.pc, !cursor.exact));
    return {Step::ended, StackEnd::root};
  }

 private:
  // The function is slp_switch, whose name is not exported.
  bool is_in_stack_switch(u64 address) {
    if (!stack_switch_) {
      const ElfFile::Section text = elf_.section(".text");
      const std::size_t at = processor_of(elf_)->find_stack_switch(text.bytes);
      stack_switch_ =
          at == std::string_view::npos ? 0 : host_.function_start(text.address + at + mapped_.bias);
    }
    return *stack_switch_ != 0 && host_.function_start(address) == *stack_switch_;
  }

  // Before greenlet 2, the function that calls a greenlet's run() is also on the stack of the one that starts
  // it.
  bool is_after_call_of_run(u64 linked) {
    const std::optional<ElfSymbol> callee = stubs_.stub_at(processor_of(elf_)->call_before(elf_, linked));
    return callee && callee->name == "PyObject_Call";
  }

  MappedBinary mapped_;
  const ElfFile& elf_;
  PltStubs stubs_;
  Host& host_;
  std::optional<u64> stack_switch_;
};

class GreenletImage final : public RuntimeImage {
 public:
  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    return std::make_unique<GreenletRoots>(mapped, host);
  }
};

}  // namespace

std::unique_ptr<RuntimeImage> make_greenlet_image() { return std::make_unique<GreenletImage>(); }

}  // namespace rootward::cpython
