// Names the JavaScript frames of one process.
#pragma once

#include "runtimes/v8/code_index.h"
#include "runtimes/v8/source_map.h"

namespace rootward::v8 {

// The words that V8 keeps around a frame pointer. One that the frame does not have yet is 0.
struct FrameSlots {
  FrameSlots() = default;
  FrameSlots(const Memory& memory, u64 fp, u64 sp, Arch arch);

  // Whether they could be those of an interpreted or a baseline frame.
  bool may_hold_bytecode() const;

  Tagged context = 0;  // Or an even number that tells the frame's type.
  Tagged closure = 0;  // WebAssembly has its instance here.
  u64 argument_count = 0;
  Tagged bytecode = 0;
  Tagged bytecode_offset = 0;  // Baseline code has its feedback here.
  Tagged feedback = 0;
  Tagged ninth_argument = 0;  // Of code that is called as C is: a regular expression gets its object there.
};

class ScriptFrames {
 public:
  ScriptFrames(Host& host, const Layout& layout, WorkBudget& budget)
      : host_(host), heap_(host, layout, budget) {}

  void begin(u64 time, i32 tid);

  // Both give nothing unless the function is certain.
  std::optional<FrameId> interpreted(const FrameSlots& slots);
  std::optional<FrameId> compiled(u64 address, bool is_return, const FrameSlots& slots);

  bool is_webassembly(const FrameSlots& slots) const;

  // What stands for a frame without a name.
  FrameId unknown();
  FrameId webassembly();

 private:
  CodeIndex& index();
  FrameClues clues_in(const FrameSlots& slots) const;
  FrameId frame_for_label(KnownCode& known);
  const SourceMap* map_of(const Script& script);
  FrameDescription::Line describe(const Code::Activation& activation);
  std::optional<FrameId> frame_in(KnownCode& known, i64 offset, bool is_return);
  FrameId stub();
  FrameId labelled(std::optional<FrameId>& frame, const char* label, FrameKind kind);

  Host& host_;
  Heap heap_;
  std::map<i32, CodeIndex> threads_;
  std::map<std::pair<std::string, u32>, std::unique_ptr<SourceMap>> maps_;  // By script name and length.
  CodeIndex* index_ = nullptr;
  u64 time_ = 0;
  i32 tid_ = 0;
  u64 walks_ = 0;
  std::optional<FrameId> unknown_;
  std::optional<FrameId> webassembly_;
  std::optional<FrameId> regular_expression_;
  std::optional<FrameId> stub_;
};

}  // namespace rootward::v8
