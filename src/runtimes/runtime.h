// The one interface behind which each managed runtime sits.
#pragma once

#include "binary/binary.h"
#include "model/capture_plan.h"
#include "unwind/stepper.h"

namespace rootward {

// What a runtime may ask about its process.
class Host {
 public:
  virtual ~Host() = default;

  virtual i32 pid() const = 0;

  // False when the samples come from a file, so that there is no process to read.
  virtual bool is_live() const = 0;

  // Reads the process as it is now, some milliseconds after the sample.
  // Returns how many bytes it got. The content is untrusted.
  virtual std::size_t read_live(u64 address, std::span<u8> into) = 0;

  // Whether `address` lies in an executable mapping.
  virtual bool is_code(u64 address) = 0;

  // Whether `address` lies in executable memory with no file behind it.
  virtual bool is_anonymous_code(u64 address) = 0;

  // Where the unwind tables' entry that covers `address` starts, in the process; 0 if there is none.
  virtual u64 function_start(u64 address) = 0;

  // Where `address` was linked, if it lies in any mapping of `binary`.
  virtual std::optional<u64> linked_address(const Binary& /*binary*/, u64 /*address*/) {
    return std::nullopt;
  }

  // During a walk: steps `cursor` over one native frame by the walker's own rules, appending
  // nothing. Returns nothing on success, else how the walk would end there.
  virtual std::optional<StackEnd> step_native(Cursor& cursor, const Memory& memory) = 0;

  // Always makes a new frame, so the runtime caches the id.
  virtual FrameId add_frame(FrameDescription description) = 0;

  // The frame that the walker itself would append for `address`.
  virtual FrameId native_frame(u64 address, bool is_return) = 0;

  // False if samples do not come from the BPF program. Forked children inherit the plan.
  virtual bool set_plan(PlanKind kind, const CapturePlan& plan) = 0;

  // To be called when claims() would now answer otherwise.
  virtual void forget_claims() = 0;

  // A sentence for the user. Repeats are dropped.
  virtual void note(std::string text) = 0;
};

// One runtime in one process, until that process execs or exits.
class Runtime : public Stepper {
 public:
  struct ChainFrame {
    FrameId frame = 0;
    bool is_root = false;
  };

  // Names a claimed address in a chain that the kernel walked, where no stack copy exists.
  virtual std::optional<ChainFrame> name_in_chain(u64 /*address*/, bool /*is_return*/) {
    return std::nullopt;
  }
};

struct MappedBinary {
  std::shared_ptr<Binary> binary;  // Its elf() is not null.
  u64 bias = 0;                    // An address in the process minus the same address as linked.
};

// Called for each executable mapping of a file, and again in a forked child.
// Null if the binary holds no runtime that we know.
std::unique_ptr<Runtime> detect_runtime(const MappedBinary& mapped, Host& host);

// The runtimes that detect_runtime() tries. Each must be quick to say no.
std::unique_ptr<Runtime> detect_hotspot(const MappedBinary& mapped, Host& host);
std::unique_ptr<Runtime> detect_cpython(const MappedBinary& mapped, Host& host);
std::unique_ptr<Runtime> detect_go(const MappedBinary& mapped, Host& host);
std::unique_ptr<Runtime> detect_v8(const MappedBinary& mapped, Host& host);

}  // namespace rootward
