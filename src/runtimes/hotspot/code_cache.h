// The JVM's generated code: which blob held an address at a sample's time.
#pragma once

#include <deque>
#include <map>

#include "runtimes/hotspot/debug_info.h"
#include "runtimes/hotspot/layout.h"

namespace rootward::hotspot {

struct CodeRange {
  u64 begin = 0;
  u64 end = 0;

  bool contains(u64 address) const { return address >= begin && address < end; }
};

struct NamedCode {
  CodeRange code;
  std::string name;
};

struct Blob {
  enum Kind : u8 {
    compiled,     // A Java method from C1 or C2.
    wrapper,      // Stands for a native method, or for an intrinsic of method handles or continuations.
    interpreter,  // All of the interpreter.
    adapter,      // Passes calls on, to or from the interpreter.
    dispatcher,   // Passes calls on, between compiled methods.
    stub,
  };

  Kind kind = stub;
  u32 serial = 0;  // Differs between blobs, even at one address.
  std::string name;
  u64 address = 0;
  CodeRange code;
  u64 frame_complete = 0;  // Where the prologue ends.
  u32 frame_size = 0;      // In bytes, with the return address; 0 if it has no fixed frame.

  // Of compiled methods and wrappers.
  u64 method = 0;
  CodeRange call_stubs;  // Jumps that lie between one of its calls and the interpreter.
  CodeRange handlers;    // For exceptions and deoptimisation.
  std::array<u64, 2> deopt_handlers{};
  u32 original_pc_offset = 0;  // Where a deoptimised frame keeps its return address.
  DebugInfo debug;

  // It is the blob at `address` for the samples between these times.
  u64 known_from = 0;
  u64 known_until = 0;
  std::array<u64, 4> identity{};

  bool holds_at(u64 time) const { return time >= known_from && time <= known_until; }
};

class CodeCache {
 public:
  CodeCache(const Layout& layout, Target target);

  bool contains(u64 address) const { return bounds_.contains(address); }

  // Null if there is none, or if it was replaced and the sample may have met
  // either. The object lives as long as this one.
  const Blob* find(u64 address, u64 time);

  // The routine at `address`, in a blob that may hold many.
  NamedCode routine_at(const Blob& blob, u64 address);

  // The pieces of the interpreter, by address and without their headers.
  std::vector<NamedCode> read_codelets() const;

 private:
  struct Heap {
    CodeRange memory;
    u64 segment_map = 0;
    u32 log2_segment = 0;
  };

  u64 blob_address(u64 address) const;
  std::string read_header(u64 blob) const;
  std::array<u64, 4> identity_of(std::string_view header) const;
  std::optional<Blob> read_blob(u64 address) const;
  bool read_nmethod(std::string_view header, Blob& blob) const;
  Blob* add(Blob blob, u64 time);
  void read_new_routines();

  const Layout& layout_;
  Target target_;
  std::vector<Heap> heaps_;
  CodeRange bounds_;
  std::deque<Blob> blobs_;
  std::map<u64, Blob*> blob_by_end_;
  std::map<u64, NamedCode> routine_by_end_;
  u64 newest_routine_ = 0;
};

}  // namespace rootward::hotspot
