#include "runtimes/cpython/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

namespace rootward::cpython {
namespace {

constexpr u32 kNewestTested = 15;

constexpr cpython_plan k38{.header = 16,
                           .interpreters = 32,
                           .interpreter_modules = 56,
                           .interpreter_threads = 8,
                           .thread_id = 176,
                           .thread_frame = 24,
                           .frame_code = 32,
                           .frame_previous = 24,
                           .frame_instruction = 104,
                           .frame_generator = 96,
                           .frame_state = 116,  // f_executing
                           .frame_values = 64,
                           .frame_top = 72,
                           .generator_frame = 16,
                           .created_state = -2,
                           .code_flags = 36,
                           .code_first_line = 40,
                           .code_file = 104,
                           .code_name = 112,
                           .code_lines = 120,
                           .code_instructions = 48,
                           .text_state_shift = 2,
                           .ascii_text = 48,
                           .wide_text = 72,
                           .tuple_items = 24};

constexpr cpython_plan k311{.header = 16,
                            .interpreters = 40,
                            .interpreter_modules = 888,
                            .interpreter_threads = 16,
                            .thread_id = 152,
                            .thread_frame = 56,
                            .frame_code = 32,
                            .frame_previous = 48,
                            .frame_instruction = 56,
                            .frame_owner = 69,
                            .frame_values = 72,
                            .frame_top = 64,
                            .generator_frame = 80,
                            .generator_state = 75,
                            .created_state = -2,
                            .code_flags = 48,
                            .code_first_line = 72,
                            .code_file = 112,
                            .code_name = 128,
                            .code_lines = 136,
                            .code_instructions = 184,
                            .text_state_shift = 2,
                            .ascii_text = 48,
                            .wide_text = 72,
                            .tuple_items = 24};

cpython_plan fixed_layout(u32 minor) {
  cpython_plan plan = minor < 11 ? k38 : k311;
  if (minor == 9 || minor == 10) plan.interpreter_modules = 856;
  if (minor == 10) {
    plan.frame_top = 80;
    plan.frame_generator = 88;
    plan.frame_instruction = 96;
    plan.frame_state = 108;
  }
  if (minor == 12) {
    plan.interpreter_modules = 944;
    plan.interpreter_threads = 72;
    plan.thread_id = 136;
    plan.frame_code = 0;
    plan.frame_previous = 8;
    plan.frame_owner = 70;
    plan.generator_frame = 72;
    plan.generator_state = 67;
    plan.code_first_line = 68;
    plan.code_version = 92;
    plan.code_instructions = 192;
    plan.ascii_text = 40;
    plan.wide_text = 56;
  }
  return plan;
}

// From 3.13 on, _PyRuntime starts with _Py_DebugOffsets. That has a group of offsets for each structure, most
// of them after its size. Each release adds groups and offsets, so a group is found by how its offsets must
// relate to each other, which also checks that the structure is still the one that the walk expects.
class DebugOffsets {
 public:
  using Group = const u64*;

  explicit DebugOffsets(Bytes runtime) {
    std::memcpy(words_.data(), runtime.data(), std::min(runtime.size(), kWords * sizeof(u64)));
  }

  u64 operator[](std::size_t index) const { return words_[index]; }
  bool has_found_all() const { return next_ < kWords; }

  // The next group that fits, or else zeros.
  Group next(bool (*fits)(Group, u64), u64 argument = 0) {
    while (next_ < kWords && !fits(&words_[next_], argument)) ++next_;
    return &words_[next_ < kWords ? next_++ : kWords];
  }

 private:
  static constexpr std::size_t kWords = 256;
  static constexpr std::size_t kLargestGroup = 16;

  std::array<u64, kWords + kLargestGroup> words_{};
  std::size_t next_ = 0;
};

std::optional<cpython_plan> published_layout(Bytes runtime, u32 minor) {
  if (minor_of(version_in_runtime(runtime)) != minor) return std::nullopt;
  using Group = DebugOffsets::Group;
  DebugOffsets table(runtime);
  const bool is_free_threaded = table[2] != 0;
  const u64 header = is_free_threaded ? 32 : 16;

  // size, prev, next, interp, current_frame
  const Group thread = table.next([](Group at, u64) { return at[1] == 0 && at[2] == 8 && at[3] == 16; });
  // thread_id, native_thread_id, datastack_chunk, status
  const Group ids = table.next(
      [](Group at, u64 frame) {
        return at[0] > frame && at[1] == at[0] + 8 && at[2] > at[1] && at[3] < frame;
      },
      thread[4]);
  // size, previous, executable, instr_ptr, localsplus, owner, and from 3.14 stackpointer, tlbc_index
  const Group frame = table.next([](Group at, u64) {
    return at[1] == 8 && at[2] == 0 && at[0] == at[4] + 8 && at[3] < at[5] && at[5] < CPYTHON_FRAME_BYTES;
  });
  // size, filename, name, qualname, linetable, firstlineno, argcount, localsplusnames, localspluskinds,
  // co_code_adaptive, and from 3.14 co_tlbc
  const Group code = table.next([](Group at, u64) {
    return at[2] == at[1] + 8 && at[3] == at[2] + 8 && at[4] == at[3] + 8 && at[6] < at[5] && at[5] < at[7] &&
           at[4] < CPYTHON_CODE_WORDS * sizeof(u64) && at[4] < at[9] && at[9] < at[0];
  });
  // Of an object: size, ob_type. Of a type: size, tp_name, tp_repr, tp_flags.
  table.next([](Group at, u64 size) { return at[0] == size && at[1] == size - 8; }, header);
  table.next([](Group at, u64 size) { return at[1] == size + 8 && at[3] == size + 152; }, header);
  // size, ob_item, ob_size
  const Group tuple =
      table.next([](Group at, u64 size) { return at[0] == at[1] + 8 && at[2] == size; }, header);
  // size, state, length, asciiobject_size
  const Group text = table.next(
      [](Group at, u64 size) { return at[1] == size + 16 && at[2] == size && at[3] == size + 24; }, header);
  // size, gi_name, gi_iframe, gi_frame_state
  const std::array<u64, 4> in_313{0, 0, header + 56, header + 51};
  const Group generator =
      minor == 13
          ? in_313.data()
          : table.next([](Group at, u64 size) { return at[1] == size + 8 && at[2] - at[3] - 1 < 8; }, header);
  if (!table.has_found_all()) return std::nullopt;

  bool fits = true;
  const auto narrow = [&fits](u64 offset) {
    fits &= offset <= 0xffff;
    return static_cast<u16>(offset);
  };
  const bool has_copies = is_free_threaded && minor > 13;
  const cpython_plan plan{.header = narrow(header),
                          .interpreters = narrow(table[5]),
                          .interpreter_next = narrow(table[8]),
                          .interpreter_modules = narrow(minor == 13 ? table[11] : 0),
                          .interpreter_threads = narrow(table[9]),
                          .thread_bytes = narrow(thread[0]),
                          .thread_id = narrow(ids[0]),
                          .thread_frame = narrow(thread[4]),
                          .frame_code = narrow(frame[2]),
                          .frame_previous = narrow(frame[1]),
                          .frame_instruction = narrow(frame[3]),
                          .frame_copy = narrow(has_copies ? frame[7] : 0),
                          .frame_owner = narrow(frame[5]),
                          .frame_values = narrow(frame[4]),
                          .frame_top = narrow(minor == 13 ? frame[3] + 8 : frame[6]),
                          .generator_frame = narrow(generator[2]),
                          .generator_state = narrow(generator[3]),
                          .created_state = static_cast<i16>(minor < 15 ? -3 : 0),
                          .running_state = static_cast<i16>(minor < 15 ? 0 : 4),
                          .code_flags = narrow(code[6] - 4),
                          .code_first_line = narrow(code[5]),
                          // The table does not have it, so a later release may keep something else there.
                          .code_version = narrow(minor <= kNewestTested ? code[7] - 4 : 0),
                          .code_file = narrow(code[1]),
                          .code_name = narrow(code[3]),
                          .code_lines = narrow(code[4]),
                          .code_instructions = narrow(code[9]),
                          .code_copies = narrow(has_copies ? code[10] : 0),
                          .text_state_shift = narrow(has_copies ? 8 : 2),
                          .ascii_text = narrow(text[3]),
                          .wide_text = narrow(text[3] + 16),
                          .tuple_items = narrow(tuple[1])};
  return fits ? std::optional(plan) : std::nullopt;
}

}  // namespace

u32 version_in_runtime(Bytes runtime) {
  return runtime.size() >= 16 && as_text(runtime).starts_with("xdebugpy") ? load<u32>(runtime.data() + 8) : 0;
}

// The tag of bytecode files, such as "cpython-310", is in every build.
u32 version_in_constants(Bytes constants) {
  constexpr std::string_view kTag = "cpython-3";
  constexpr u32 kFinalRelease = 0xf0;
  const std::string_view text = as_text(constants);
  for (std::size_t at = text.find(kTag); at != text.npos; at = text.find(kTag, at + 1)) {
    const std::string_view digits = text.substr(at + kTag.size(), 2);
    if (u32 minor = 0; std::from_chars(digits.data(), digits.data() + digits.size(), minor).ec == std::errc{})
      return 3 << 24 | minor << 16 | kFinalRelease;
  }
  return 0;
}

Result<cpython_plan> layout_of(u32 version, Bytes runtime) {
  constexpr u32 kReleaseCandidate = 0xc;
  const u32 minor = minor_of(version);
  if (version == 0) return Error{"of an unknown version"};
  if (version >> 24 != 3 || minor < 8) return Error{fmt::format("version {}.{}", version >> 24, minor)};
  if ((version >> 4 & 0xf) < kReleaseCandidate) return Error{"an alpha or beta release"};
  std::optional<cpython_plan> plan = minor < 13 ? fixed_layout(minor) : published_layout(runtime, minor);
  if (!plan)
    return Error{fmt::format("version 3.{}, with debug offsets that are missing or unfamiliar", minor)};
  plan->minor = static_cast<u16>(minor);
  return *plan;
}

}  // namespace rootward::cpython
