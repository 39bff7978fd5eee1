// Names the frames that records describe, and remembers each code object that it has read.
#pragma once

#include "runtimes/cpython/code_object.h"
#include "runtimes/work_budget.h"

namespace rootward::cpython {

constexpr FrameKind kPythonKind{"python", FrameKind::managed};

class CodeNames {
 public:
  CodeNames(const cpython_plan& plan, Host& host) : plan_(plan), host_(host), budget_(host) {}

  // Starts on another stack.
  void begin(const Capture& capture);

  // Appends the record's frame, unless tracebacks hide it. `copies` is the memory that came with the record.
  void append(const cpython_record& record, const Memory& copies, std::vector<FrameId>& frames);

 private:
  FrameId find(const cpython_record& record, const Memory& copies);
  std::optional<Code> load_code(const cpython_record& record, const Memory& copies);
  std::optional<FrameId> frame_in(u32 code, i32 offset);
  FrameId marker(std::optional<FrameId>& frame, const char* name);

  const cpython_plan& plan_;
  Host& host_;
  WorkBudget budget_;

  std::vector<Code> codes_;
  std::size_t code_bytes_ = 0;
  HashMap<std::array<u64, 2>, u32> code_index_;  // By address and stamp.
  HashMap<std::array<u64, 3>, FrameId> by_record_;
  HashMap<u64, FrameId> at_line_;  // By index in codes_ and line.
  std::optional<FrameId> unknown_;
  std::optional<FrameId> native_awaitable_;
};

}  // namespace rootward::cpython
