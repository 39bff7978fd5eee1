// Where a JVM keeps what we read, from the tables that libjvm exports for debuggers.
#pragma once

#include "runtimes/hotspot/target.h"

namespace rootward::hotspot {

// A field of a blob that says where something lies. Releases differ in whether it is a pointer or an offset.
struct Locator {
  u64 offset = 0;
  u64 width = 0;  // In bytes; 0 if there is no such field.

  u64 address(std::string_view header, u64 base) const {
    if (width == sizeof(u64)) return field<u64>(header, offset);
    if (width == sizeof(u32)) return base + field<u32>(header, offset);
    return width == sizeof(u16) ? base + field<u16>(header, offset) : base;
  }
};

// A part of an nmethod's data. Its offsets count from `base`, or without one from the blob.
struct Extent {
  Locator base;
  Locator begin;
  Locator end;  // Without one, it ends with the blob.
};

// Offsets of fields and sizes of types, under HotSpot's own names.
struct Layout {
  // Java's, such as 21. It decides only what the tables do not describe: the interpreter's
  // registers and slots, and how numbers are compressed.
  u32 version = 0;

  // Addresses of static variables.
  struct {
    u64 heaps, call_stub_return, interpreter;
    u64 stub_descriptions;  // 0 if libjvm is stripped.
    u64 unloaded_classes;   // How many there have been.
    u64 thread_count;       // 0 if the tables lack it.
  } statics{};

  struct Array {
    u64 length, data;
  };
  std::optional<Array> heap_array;  // Without it, `statics.heaps` points to the only heap.
  struct {
    u64 memory, segment_map, log2_segment, low_boundary, high_boundary, block_used, block_size;
  } heap{};
  struct {
    u64 name, size, frame_size, frame_complete;
    Locator code_begin, code_end;
  } blob{};
  struct {
    u64 size, method, compile_id, original_pc;
    Locator stubs, exception_handler, deopt_handler, deopt_mh_handler;
  } nmethod{};
  struct {
    Extent records, scopes, metadata;
  } debug{};
  struct {
    u64 size, pc, scope;
  } pc_desc{};
  struct {
    u64 buffer, end, codelet_size, codelet_description, codelet_header;
  } queue{};
  struct {
    u64 const_method;
  } method{};
  struct {
    u64 size, constants, words, flags, code_size, name_index, signature_index;
    u64 line_table_flag;
  } const_method{};
  struct {
    u64 size, holder;
  } pool{};
  struct {
    u64 index;
    bool is_in_class;  // Or else in its constant pool.
  } source_file{};
  struct {
    u64 name;
    u64 flags, anonymous_flag;  // 0 where hidden classes have replaced anonymous ones.
  } klass{};
  struct {
    u64 length, body;
  } symbol{};
};

// Waits for a JVM to start. libjvm's tables are filled in by its relocations and
// constructors, so they are read from the process, and only once it has generated code.
class LayoutReader {
 public:
  LayoutReader(MappedBinary libjvm, Target target) : libjvm_(std::move(libjvm)), target_(target) {}

  // Nothing while the JVM has not started; an error if it is not one that we can read.
  std::optional<Result<Layout>> read();

  // For the stubs that run before that. Always false for Java 8, whose tables lack the bounds.
  bool is_in_code_cache(u64 address) const;

 private:
  MappedBinary libjvm_;
  Target target_;
  u64 started_flag_ = 0;
  std::array<u64, 2> code_bounds_{};  // Their addresses.
  u32 readings_ = 0;
};

}  // namespace rootward::hotspot
