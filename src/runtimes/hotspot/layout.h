// Where a JVM keeps what we read, from the tables that libjvm exports for debuggers.
#pragma once

#include "runtimes/hotspot/target.h"

namespace rootward::hotspot {

// Offsets of fields and sizes of types, under HotSpot's own names.
struct Layout {
  u32 version = 0;

  // Addresses of static variables.
  struct {
    u64 heaps, call_stub_return, interpreter;
    u64 stub_descriptions;  // 0 if libjvm is stripped.
    u64 unloaded_classes;   // How many there have been.
  } statics{};

  struct {
    u64 length, data;
  } array{};
  struct {
    u64 memory, segment_map, log2_segment, low_boundary, high_boundary, block_used, block_size;
  } heap{};
  struct {
    u64 name, size, frame_size, frame_complete, code_begin, code_end;
    u64 mutable_data, relocation_size;  // From 25 on.
  } blob{};
  struct {
    u64 size, method, compile_id, stubs, exception_handler, deopt_handler, deopt_mh_handler, original_pc;
    u64 scopes_pcs, scopes_data;
    u64 metadata, dependencies;                        // Up to 21.
    u64 immutable_data, immutable_size, mutable_size;  // From 25 on.
  } nmethod{};
  struct {
    u64 size, pc, scope;
  } pc_desc{};
  struct {
    u64 buffer, end, codelet_size, codelet_description;
  } queue{};
  struct {
    u64 const_method;
  } method{};
  struct {
    u64 size, constants, words, flags, code_size, name_index, signature_index;
  } const_method{};
  struct {
    u64 size, holder, source_file_index;
  } pool{};
  struct {
    u64 name;
  } klass{};
  struct {
    u64 length, body;
  } symbol{};

  // Whether an nmethod's debug data lies outside the code cache, and its addresses are offsets.
  bool has_split_nmethods() const { return version >= 25; }
};

// Waits for a JVM to start. libjvm's tables are filled in by its relocations and
// constructors, so they are read from the process, and only once it has generated code.
class LayoutReader {
 public:
  LayoutReader(MappedBinary libjvm, Target target) : libjvm_(std::move(libjvm)), target_(target) {}

  // Nothing while the JVM has not started; an error if it is not one that we know.
  std::optional<Result<Layout>> read();

 private:
  MappedBinary libjvm_;
  Target target_;
  u64 started_flag_ = 0;
  u32 readings_ = 0;
};

}  // namespace rootward::hotspot
