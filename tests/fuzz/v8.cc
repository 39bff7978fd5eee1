// The target for V8's heap, WebAssembly modules and source maps.
#include "../unit/hotspot/bare_host.h"
#include "base/byte_reader.h"
#include "os/clock.h"
#include "runtimes/v8/script_frames.h"
#include "target.h"

namespace rootward::fuzz {
namespace {

class HeapHost final : public hotspot::BareHost {
 public:
  explicit HeapHost(Bytes memory) : memory_(memory) {}

  i32 pid() const override { return 0; }

  std::size_t read(u64 address, std::span<u8> into) override {
    constexpr u64 kStart = 0x40000;
    ++reads;
    if (address - kStart >= memory_.size()) return 0;
    const Bytes rest = memory_.subspan(address - kStart);
    const std::size_t size = std::min(rest.size(), into.size());
    std::copy_n(rest.begin(), size, into.begin());
    return size;
  }

  u64 reads = 0;

 private:
  Bytes memory_;
};

// The offsets are those of Node 22, but each release takes its own ways through them.
v8::Layout layout_of(u32 major) {
  return {.major = major,
          .types = {264, 205, 206, 207, 272, 167, 274, 1100, 1101, 1102},
          .closure_shared = 32,
          .shared_name = 16,
          .shared_script = 32,
          .script_source_url = 112,
          .scope_variables = 4,
          .bytecode_positions = 24,
          .bytecode_start = 64,
          .code_header_size = 16,
          .code_data = 8,
          .code_positions = 16,
          .code_flags = 48,
          .code_size = 56,
          .baseline_kind = 11,
          .deopt_literals = 2,
          .deopt_shared = 6,
          .deopt_inlinings = 7,
          .wasm_markers = {8},
          .wrapper_markers = {10},
          .collection_count = 64,
          .bytecode_sizes = std::vector<u8>(3 * 200, 2),
          .operand_counts = {5, 3, 3, 3, 3, 1, 1}};
}

}  // namespace

// The pieces are frames, each an address and its seven slots, then the process's memory, then a source map.
void fuzz_v8(const Input& input) {
  constexpr int kMostFrames = 8;
  const std::vector<std::vector<u8>> pieces = input.pieces(3);
  HeapHost host(pieces[1]);
  const v8::Layout layout = layout_of(10 + input.choice % 5);
  WorkBudget budget(host);
  v8::ScriptFrames scripts(host, layout, budget);
  scripts.begin(monotonic_now(), 1);
  ByteReader frames(pieces[0]);
  for (int count = 0; count < kMostFrames && !frames.at_end(); ++count) {
    const u64 address = frames.read<u64>();
    v8::FrameSlots slots;
    for (u64* slot : {&slots.context, &slots.closure, &slots.argument_count, &slots.bytecode,
                      &slots.bytecode_offset, &slots.feedback, &slots.ninth_argument})
      *slot = frames.read<u64>();
    const auto frame =
        address == 0 ? scripts.interpreted(slots) : scripts.compiled(address, count != 0, slots);
    require(!frame || !host.frames[*frame].lines.front().function.empty(), "a frame has a name");
  }
  require(host.reads <= WorkBudget::kWorkPerWalk, "a walk keeps to its budget");

  v8::Script script;
  script.line_starts = {0, 4, 9};
  if (const auto map = v8::SourceMap::parse(std::string(as_text(pieces[2])), "/app/"))
    for (i32 offset = 0; offset < 12; ++offset) map->find(script, offset);
}

}  // namespace rootward::fuzz
