// The interfaces behind which each managed runtime sits; see docs/adding-a-runtime.md.
//
// A RuntimeType recognises a file. The RuntimeImage that it gives holds what the file shows, and
// serves all processes that map it. A Runtime belongs to one of those processes.
#pragma once

#include <functional>

#include "model/label_table.h"
#include "process/target_memory.h"
#include "runtimes/plan.h"
#include "runtimes/stopped_thread.h"
#include "symbols/function_table.h"
#include "unwind/stepper.h"

namespace rootward {

// What a runtime may ask about its process.
class Host {
 public:
  virtual ~Host() = default;

  virtual i32 pid() const = 0;

  virtual TargetMemory& memory() = 0;

  // Whether `address` lies in an executable mapping.
  virtual bool is_code(u64 address) = 0;

  // Whether `address` lies in executable memory with no file behind it.
  virtual bool is_anonymous_code(u64 address) = 0;

  // Where the unwind tables' entry that covers `address` starts, in the process; 0 if there is none.
  virtual u64 function_start(u64 address) = 0;

  // Where `address` was linked, if it lies in any mapping of `binary`.
  virtual std::optional<u64> linked_address(const Binary& binary, u64 address) = 0;

  // Whether a perf map or a jitdump file has named any of the process's compiled code.
  virtual bool has_jit_names() const = 0;

  // During a walk: steps `cursor` over one native frame by the walker's own rules, appending
  // nothing. Returns nothing on success, else how the walk would end there.
  virtual std::optional<StackEnd> step_native(Cursor& cursor, const Memory& memory) = 0;

  // Adds a frame to the profile. This is slow, so the runtime should cache the id.
  virtual FrameId add_frame(FrameDescription description) = 0;

  // The frame that the walker itself would append for `address`.
  virtual FrameId native_frame(u64 address, bool is_return) = 0;

  // For a plan that needs what only the running process shows. It replaces the one with its tag, and holds
  // for the samples from a moment later on. False if no BPF program or ptrace sampler takes plans.
  virtual bool set_plan(const rw_plan& /*plan*/) { return false; }

  // To be called when claims() would now give a different answer.
  virtual void forget_claims() = 0;

  // A sentence for the user. Repeats are dropped.
  virtual void note(std::string text) = 0;
};

// A runtime whose own frames are missing from the stacks.
struct UnreadRuntime {
  std::string name;  // Such as "Ruby". The stacks get a frame "[Ruby: frames not read]".
  std::string note;  // Sentences that say why, and what would help. Shown once a stack has that frame.

  // Nothing is missing where the interpreter was called from named JIT code, such as a trampoline.
  bool is_named_by_jit_caller = false;
};

enum class CodeOrigin : u8 {
  elf_file,
  other_file,  // Of another format, or missing.
  unnamed_jit,
};

// A task that waits without a thread, such as a goroutine, a virtual thread or a coroutine.
struct ParkedTask {
  std::string_view kind;            // In the plural, such as "goroutines".
  std::span<const FrameId> frames;  // Leaf first.
  StackEnd end = StackEnd::root;
  bool is_runnable = false;  // It waits only for a thread to run on.
  Labels labels{};
  u64 count = 1;  // How many it stands for, if there are so many tasks that only some are read.
};

// One runtime in one process, until that process execs or exits. The capture that begin() gets
// holds only this runtime's payload.
class Runtime : public Stepper {
 public:
  struct ChainFrame {
    FrameId frame = 0;
    bool is_root = false;
  };

  // Comes before the addresses of a sample's chain. Returns whether one may have another name than before.
  virtual bool begin_chain(u64 /*time*/, i32 /*tid*/) { return false; }

  // Names a claimed address in a chain that the kernel walked, where no stack copy exists.
  virtual std::optional<ChainFrame> name_in_chain(u64 /*address*/, bool /*is_return*/) {
    return std::nullopt;
  }

  // Not null if a native frame with the instruction at `address` runs functions of this runtime
  // that the stack does not show. The result must live as long as this object.
  virtual const UnreadRuntime* unread_at(u64 /*address*/, CodeOrigin /*origin*/) { return nullptr; }

  // The labels that the program had set for the sample that was walked last, or null.
  virtual const Labels* sample_labels() { return nullptr; }

  // Reads the tasks that are parked just now from the running process, between walks. A task that ran while
  // it was read is left out, or given without frames as `not_copied`. No sample is walked meanwhile, so it
  // should take no more than some tens of milliseconds.
  virtual void list_parked(const std::function<void(const ParkedTask&)>& /*visit*/) {}
};

struct MappedBinary {
  std::shared_ptr<Binary> binary;  // Its elf() is not null.
  u64 bias = 0;                    // An address in the process minus the same address as linked.
  bool has_plan = false;           // Samples come from the BPF program, and it has the image's plan.
};

// One runtime in one file. It outlives the Runtimes that it makes. For one thread at a time.
class RuntimeImage {
 public:
  virtual ~RuntimeImage() = default;

  // What the runtime's part of the BPF program needs in a process that maps the file with `bias`.
  // A plan that is the same for every bias reaches BPF before the process starts.
  virtual std::optional<rw_plan> plan(u64 /*bias*/) { return std::nullopt; }

  // The two hooks of that part, for a thread that ptrace has stopped. An image with a plan needs them.
  virtual u64 stack_end(StoppedThread& /*thread*/, const rw_plan& /*plan*/, u64 /*sp*/) const { return 0; }
  virtual void collect(StoppedThread& /*thread*/, const rw_plan& /*plan*/, u64 /*sp*/) const {}

  // Whether only a copy of the stack can name some frames that a chain of frame pointers has.
  virtual bool needs_stack_copy() const { return false; }

  // Null if there is nothing to do in the process.
  virtual std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) = 0;
};

// How the functions of a file are called, where a probe on them cannot assume that it is as in C.
struct CallingRules {
  std::string_view language;              // For messages.
  bool moves_stacks = false;              // A call's stack may move, or change threads, before it returns.
  std::string_view argument_registers{};  // Such as "%rax %rbx", on this processor. Empty for those of C.
};

// All but `recognise` may be null.
struct RuntimeType {
  // Null if the binary, whose elf() is not null, holds no such runtime. It sees every mapped file, so that
  // case must be fast.
  std::unique_ptr<RuntimeImage> (*recognise)(const Binary& binary);

  // Names for code in a file, as in FindFunctionTable. It is called on the thread that names frames.
  std::unique_ptr<FunctionTable> (*find_function_table)(const ElfFile& elf) = nullptr;

  // Takes apart a name from a perf map or a jitdump file, if it is spelled in this runtime's way.
  std::optional<FrameDescription> (*parse_jit_name)(std::string_view name) = nullptr;

  std::optional<CallingRules> (*calling_rules)(const ElfFile& elf) = nullptr;

  // For a runtime that only BPF and ptrace can read: its name, if a program or library of this name is
  // likely to run it. An ordinary user's recording of such a target goes through ptrace.
  std::string_view (*heap_frames_in)(std::string_view file_name) = nullptr;
};

}  // namespace rootward
