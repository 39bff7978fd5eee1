// The events that a source (the live kernel, or a perf.data file) delivers, in time order.
#pragma once

#include <memory>

#include "model/capture.h"
#include "model/profile.h"
#include "os/file.h"

namespace rootward {

// Which file was mapped. The build id decides; without one, the inode does.
struct FileIdentity {
  std::string path;        // As the process saw it, or "[vdso]", "//anon" and so on.
  std::string build_id{};  // In hex; empty if unknown.
  u64 device = 0;          // 0 if unknown, like inode.
  u64 inode = 0;
};

// Memory with no file behind it, where a JIT puts its code.
bool is_anonymous(std::string_view mapping_path);

constexpr i32 kKernelPid = -1;

class ProcessView;

// An executable mapping. It replaces whatever it overlaps.
struct MappingEvent {
  u64 time = 0;
  i32 pid = 0;  // kKernelPid for the kernel and its modules.
  u64 start = 0;
  u64 length = 0;
  u64 file_offset = 0;
  FileIdentity file;
  std::shared_ptr<UniqueFd> opened{};         // A live source opens the file at once, if it can.
  std::shared_ptr<const ProcessView> view{};  // It also notes at once what the process may read.
};

struct TaskEvent {
  enum Kind : u8 { fork, exec, rename, exit };

  Kind kind = fork;
  u64 time = 0;
  i32 pid = 0;
  i32 tid = 0;
  i32 parent_pid = 0;  // For a fork; equal to pid when it makes a thread.
  i32 parent_tid = 0;
  std::string comm{};  // For an exec or a rename.
};

// A sample before its stack is walked. The spans last only for the call.
struct RawSample {
  Sample sample;  // All but stack, thread and end, which the receiver fills in.
  i32 pid = -1;
  i32 tid = -1;

  // Leaf first, without context markers. The first address of each is an
  // instruction's, and the others are return addresses.
  std::span<const u64> kernel_chain;
  std::span<const u64> user_chain;

  // If set, the user side is unwound from it and user_chain is ignored.
  const Capture* capture = nullptr;

  // How the user side ends when it is a chain or absent: kernel_only,
  // no_call_graph, max_stack and so on. The receiver turns chain_end into root
  // where the last frame is known to be outermost. With a capture, kernel_only
  // means that the thread is in an exec, and may have no user side any more.
  StackEnd chain_end = StackEnd::chain_end;

  // If not 0, a deeper stack is trimmed to this many frames and marked.
  u32 max_frames = 0;

  // Where a precise event happened, if the thread had gone on from there when its registers were saved.
  u64 precise_pc = 0;

  u64 link_register = 0;  // Of the user side, on aarch64, where a chain was sampled with it.
};

class EventSink {
 public:
  virtual ~EventSink() = default;

  virtual void on_mapping(const MappingEvent& mapping) = 0;
  virtual void on_task(const TaskEvent& task) = 0;
  virtual void on_sample(const RawSample& sample) = 0;
};

}  // namespace rootward
