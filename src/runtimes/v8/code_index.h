// Tells which code was at an address when a sample was taken, although we read the heap later.
//
// Bytecode and compiled code move or die only in a full collection, and the heap counts those. An era is the
// time between two of them, and what is read in an era holds for all of it. Closures are different: the young
// ones move all the time, so they only suggest a function, which must then point back to the frame's
// bytecode.
//
// We see the count only when we look, so a sample between two looks that differ may belong to either era. It
// gets code that was the same in both, or that has left nothing in its place. Code that we have not met
// before needs two more signs: the frame's closure leads to it too, and its script is older than the sample.
// A program that compiles and drops scripts in a loop gets the very same addresses again, so the first alone
// is too weak.
#pragma once

#include <map>

#include "runtimes/v8/wasm_modules.h"

namespace rootward::v8 {

// A frame's objects that may lead to its name. Any may be stale, or something else.
struct FrameClues {
  Tagged closure = 0;
  std::array<Tagged, 2> feedback{};
  Tagged wasm_instance = 0;
  Tagged regular_expression = 0;
};

struct KnownCode {
  Code code;
  HashMap<u64, FrameId> frames{};  // For the caller's use.
};

// The code that one thread runs. A worker has its own heap, whose memory another may get once it has ended.
class CodeIndex {
 public:
  explicit CodeIndex(Heap& heap) : heap_(heap), wasm_(heap) {}

  // Both give null unless the code is certain. The result lasts until the next call.
  KnownCode* bytecode(Tagged array, const FrameClues& clues, u64 time) {
    return find(array, true, clues, time);
  }
  KnownCode* compiled(u64 address, const FrameClues& clues, u64 time) {
    return find(address, false, clues, time);
  }

  u64 bytes_kept() const {
    return bytes_kept_ + wasm_.bytes_kept() + (functions_ ? functions_->bytes_kept() : 0);
  }

 private:
  struct Era {
    std::optional<u32> count;
    u64 began = 0;    // No earlier than the collection that started it; 0 if there has been none.
    u64 checked = 0;  // It lasted at least until then.
    u64 number = 0;
  };

  struct Entry {
    KnownCode known;
    u64 since = 0;  // It holds from then until the end of `era`.
    std::shared_ptr<const Era> era;

    // No sample of `era` has shown it yet. It may be dead code that has not been swept away, whose address
    // other code gets within the era.
    bool may_be_dead = false;

    u64 vouched_at = 0;  // The last sample from before `since` that it was found to hold for.

    bool answers_for(u64 time) const {
      return era != nullptr && time <= era->checked && (!may_be_dead || time < era->began);
    }
  };

  struct Reading {
    std::optional<Code> code;
    bool is_vacant = false;  // There is no code at all.
  };

  KnownCode* verify(u64 address, bool is_bytecode, const FrameClues& clues, u64 time);
  KnownCode* find(u64 address, bool is_bytecode, const FrameClues& clues, u64 time);
  Entry* entry_at(u64 address);
  Entry& store(Code code, u64 since, u64 time);
  bool has_left_nothing(const Entry& entry, u64 time) const;
  bool is_vouched_for(const Code& code, const FrameClues& clues, u64 time);
  void look_at_count();
  bool has_freed_nothing(Tagged object);

  Reading read_bytecode(Tagged array, const FrameClues& clues, u64 time);
  Reading read_compiled(u64 address, const FrameClues& clues, u64 time);
  Tagged find_owner(const Object& bytecode, u64 address, const FrameClues& clues, u64 time);
  std::optional<ScriptFunction> read_function(Tagged shared);
  std::array<Tagged, 3> suggested_by(const FrameClues& clues);

  Heap& heap_;
  WasmModules wasm_;
  u64 owner_ = 0;  // The v8::internal::Heap.
  std::optional<Functions> functions_;
  std::shared_ptr<Era> era_;
  u64 eras_ = 0;
  bool is_gone_ = false;
  std::map<u64, Entry> entries_;  // By start.
  HashMap<u64, u64> failed_at_;   // Until when a slow search for an address is not repeated.
  u64 sample_time_ = 0;
  HashMap<u64, u32> failures_;  // In that sample, by address.
  u64 bytes_kept_ = 0;
};

}  // namespace rootward::v8
