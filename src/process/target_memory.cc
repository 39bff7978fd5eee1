#include "process/target_memory.h"

#include <cerrno>

#include "process/live_process.h"

namespace rootward {
namespace {

class LiveMemory final : public TargetMemory {
 public:
  explicit LiveMemory(i32 pid) : pid_(pid) {}

  Kind kind() const override { return Kind::running; }
  void saw_thread(i32 tid) override { tid_ = tid; }

  std::size_t read(u64 address, std::span<u8> into) override {
    const std::size_t size = read_process_memory(pid_, address, into);
    return size == 0 && errno == ESRCH && tid_ > 0 ? read_process_memory(tid_, address, into) : size;
  }

 private:
  i32 pid_;
  i32 tid_ = 0;
};

class NoMemory final : public TargetMemory {
 public:
  Kind kind() const override { return Kind::none; }
  std::size_t read(u64 /*address*/, std::span<u8> /*into*/) override { return 0; }
};

}  // namespace

std::unique_ptr<TargetMemory> open_live_memory(i32 pid) { return std::make_unique<LiveMemory>(pid); }
std::unique_ptr<TargetMemory> open_no_memory(i32 /*pid*/) { return std::make_unique<NoMemory>(); }

}  // namespace rootward
