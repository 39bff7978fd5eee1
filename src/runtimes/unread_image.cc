#include "runtimes/unread_image.h"

#include <algorithm>

#include "base/hash_map.h"

namespace rootward {
namespace {

class UnreadInterpreter final : public Runtime {
 public:
  UnreadInterpreter(const UnreadRuntime& runtime, const InterpreterCode& code, MappedBinary mapped,
                    Host& host)
      : runtime_(runtime), code_(code), mapped_(std::move(mapped)), host_(host) {}

  bool claims(u64 /*address*/) override { return false; }
  Step step(Cursor& /*cursor*/, const Memory& /*memory*/, std::vector<FrameId>& /*frames*/) override {
    return {Step::native};
  }

  const UnreadRuntime* unread_at(u64 address, CodeOrigin origin) override {
    switch (origin) {
      case CodeOrigin::elf_file: return is_interpreter(address) ? &runtime_ : nullptr;
      case CodeOrigin::other_file: return code_.has_own_files ? &runtime_ : nullptr;
      case CodeOrigin::unnamed_jit: return code_.has_compiler ? &runtime_ : nullptr;
    }
    return nullptr;
  }

 private:
  bool is_interpreter(u64 address) {
    const std::optional<u64> linked = host_.linked_address(*mapped_.binary, address);
    if (!linked) return false;
    const auto holds = [&](const ElfSymbol& function) { return *linked - function.address < function.size; };
    if (std::ranges::any_of(code_.functions, holds)) return true;
    if (!unwind_entries_) {
      unwind_entries_.emplace();
      for (const ElfSymbol& function : code_.functions)
        if (const u64 start = function.size == 0 ? host_.function_start(function.address + mapped_.bias) : 0)
          (*unwind_entries_)[start] = true;
    }
    return unwind_entries_->size() != 0 && unwind_entries_->find(host_.function_start(address)) != nullptr;
  }

  const UnreadRuntime& runtime_;
  const InterpreterCode& code_;
  MappedBinary mapped_;
  Host& host_;
  std::optional<HashMap<u64, bool>> unwind_entries_;  // Where those of the functions without a size start.
};

class UnreadImage final : public RuntimeImage {
 public:
  UnreadImage(UnreadRuntime runtime, InterpreterCode code)
      : runtime_(std::move(runtime)), code_(std::move(code)) {}

  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    return std::make_unique<UnreadInterpreter>(runtime_, code_, mapped, host);
  }

 private:
  UnreadRuntime runtime_;
  InterpreterCode code_;
};

}  // namespace

std::unique_ptr<RuntimeImage> make_unread_image(UnreadRuntime runtime, InterpreterCode code) {
  return std::make_unique<UnreadImage>(std::move(runtime), std::move(code));
}

}  // namespace rootward
