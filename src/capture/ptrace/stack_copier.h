// Copies from a stopped thread what the BPF program would have: its stacks, and what its runtimes ask for.
#pragma once

#include "capture/copied_sample.h"
#include "capture/ptrace/process_layout.h"
#include "capture/ptrace/tracer.h"

namespace rootward {

// Its buffers are used again, so that the thread waits for no memory to be allocated.
class StackCopier final : private StoppedThread {
 public:
  explicit StackCopier(u64 stack_budget) : stack_budget_(stack_budget) {}

  // `layout` must have been refreshed during this stop. False if the thread has gone.
  bool copy(const ptracing::Answer& stop, ProcessLayout& layout, const rw_process& settings);

  // Gives `sample` the last copy. The thread may be running again.
  void fill(CopiedSample& sample) const;

 private:
  static constexpr u64 kPage = 4096;

  struct Piece {
    u64 address = 0;
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  const Registers& registers() const override { return capture_.registers; }
  u64 tls_base() const override { return capture_.tls_base; }
  bool is_main_thread() const override { return is_main_thread_; }
  bool read(u64 address, std::span<u8> into) override;
  void copy_range(u64 start, u64 end) override;
  void add_payload(u32 tag, Bytes payload) override;
  bool is_new(u64 key) override { return layout_->is_new(key); }

  u64 copy_stacks(u64 open_stack_bound);
  u64 end_of_stack(u64 sp, u64 open_stack_bound);
  u64 find_interrupted_sp(u64 sp) const;
  std::span<u8> make_room(std::size_t size);

  const u64 stack_budget_;
  i32 tid_ = 0;
  bool is_main_thread_ = false;
  ProcessLayout* layout_ = nullptr;
  Capture capture_;
  std::vector<u8> memory_;  // Only the first `used_` bytes count.
  std::size_t used_ = 0;
  std::vector<Piece> pieces_;
  std::string payload_;
  HashMap<u64, std::size_t> pages_;  // Where in `memory_` those lie that read() has fetched.
};

}  // namespace rootward
