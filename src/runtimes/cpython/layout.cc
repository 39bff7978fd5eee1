#include "runtimes/cpython/layout.h"

#include <fmt/core.h>

#include "base/byte_reader.h"

namespace rootward::cpython {
namespace {

constexpr cpython_plan k311{.thread_id = 152,
                            .thread_frame = 56,
                            .has_cframes = 1,
                            .cframe_frame = 8,
                            .cframe_previous = 16,
                            .frame_code = 32,
                            .frame_previous = 48,
                            .frame_instruction = 56,
                            .frame_entry = 68,  // is_entry
                            .entry_value = 1,
                            .code_first_line = 72,
                            .code_file = 112,
                            .code_name = 128,
                            .code_lines = 136,
                            .code_instructions = 184,
                            .ascii_text = 48,
                            .wide_text = 72};

constexpr cpython_plan k312{.thread_id = 136,
                            .thread_frame = 56,
                            .has_cframes = 1,
                            .frame_code = 0,
                            .frame_previous = 8,
                            .frame_instruction = 56,
                            .frame_entry = 70,  // owner
                            .entry_value = 3,
                            .code_first_line = 68,
                            .code_version = 92,
                            .code_file = 112,
                            .code_name = 128,
                            .code_lines = 136,
                            .code_instructions = 192,
                            .ascii_text = 40,
                            .wide_text = 56};

// From 3.13 on, _PyRuntime starts with _Py_DebugOffsets, a table of offsets
// whose own layout is fixed for a minor version. These are places in it.
struct TablePositions {
  u32 thread_frame;
  u32 frame_previous;
  u32 code_file;
  u32 ascii_text;
};
constexpr TablePositions kPositions313{184, 232, 280, 560};
constexpr TablePositions kPositions314{208, 256, 320, 640};

Result<cpython_plan> published_layout(Bytes runtime, const TablePositions& positions) {
  ByteReader table(runtime);
  const auto word = [&](u32 place, u32 later = 0) {
    table.seek(place + 8 * later);
    return static_cast<u32>(table.read<u64>());
  };
  if (as_text(table.take(8)) != "xdebugpy") return Error{"a build without debug offsets"};
  if (word(16) != 0) return Error{"a free-threaded build"};
  const cpython_plan plan{
      .thread_id = word(positions.thread_frame, 1),
      .thread_frame = word(positions.thread_frame),
      .frame_code = word(positions.frame_previous, 1),
      .frame_previous = word(positions.frame_previous),
      .frame_instruction = word(positions.frame_previous, 2),
      .frame_entry = word(positions.frame_previous, 4),
      .entry_value = k312.entry_value,
      .code_first_line = word(positions.code_file, 4),
      .code_version = word(positions.code_file, 6) - 4,  // Just before co_localsplusnames.
      .code_file = word(positions.code_file),
      .code_name = word(positions.code_file, 2),
      .code_lines = word(positions.code_file, 3),
      .code_instructions = word(positions.code_file, 8),
      .ascii_text = word(positions.ascii_text),
      .wide_text = word(positions.ascii_text) + 16};
  if (!table.ok() || plan.ascii_text != k312.ascii_text) return Error{"a build with unusual objects"};
  return plan;
}

}  // namespace

Result<cpython_plan> layout_of(u32 version, Bytes runtime) {
  constexpr u32 kReleaseCandidate = 0xc;
  if (version == 0) return Error{"a version before 3.11"};
  if ((version >> 4 & 0xf) < kReleaseCandidate) return Error{"an alpha or beta release"};
  switch (version >> 16) {
    case 0x30b: return k311;
    case 0x30c: return k312;
    case 0x30d: return published_layout(runtime, kPositions313);
    case 0x30e: return published_layout(runtime, kPositions314);
    default: return Error{fmt::format("version {}.{}", version >> 24, minor_of(version))};
  }
}

}  // namespace rootward::cpython
