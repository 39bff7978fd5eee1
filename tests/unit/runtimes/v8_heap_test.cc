#include <gtest/gtest.h>

#include <random>

#include "hotspot/bare_host.h"
#include "os/clock.h"
#include "runtimes/v8/script_frames.h"

namespace rootward::v8 {
namespace {

constexpr u64 kHeapStart = 0x40000;
constexpr u64 kObjectWords = 16;
constexpr u64 kWasmMarker = 8;
constexpr u64 kWasmCode = 0x900000;

class FakeHeapHost : public hotspot::BareHost {
 public:
  std::size_t read(u64 address, std::span<u8> into) override {
    ++reads;
    const u64 offset = address - kHeapStart;
    if (offset >= words.size() * sizeof(u64)) return 0;
    const std::size_t size = std::min(into.size(), words.size() * sizeof(u64) - offset);
    std::memcpy(into.data(), reinterpret_cast<const u8*>(words.data()) + offset, size);
    return size;
  }

  Tagged next() const { return kHeapStart + words.size() * sizeof(u64) + 1; }
  u64& word(Tagged object, u64 index) { return words[(object - kHeapStart) / sizeof(u64) + index]; }

  Tagged add(std::vector<u64> fields) {
    const Tagged object = next();
    fields.resize(kObjectWords);
    words.insert(words.end(), fields.begin(), fields.end());
    return object;
  }

  std::vector<u64> words;
  u64 reads = 0;
};

constexpr u64 smi(u64 value) { return value << 32; }

// A heap as Node 22 lays it out, with one function at a time.
class V8Heap : public testing::Test {
 protected:
  V8Heap() {
    layout_.major = 12;
    layout_.types = {264, 205, 206, 207, 272, 167, 274, 1100, 1101, 1102};
    layout_.wasm_markers = {kWasmMarker};
    layout_.closure_shared = layout_.shared_script = 32;
    layout_.shared_name = 16;
    layout_.script_source_url = 112;
    layout_.scope_variables = 4;
    layout_.bytecode_positions = 24;
    layout_.bytecode_start = 64;
    layout_.collection_count = 8 * 8;
    chunk_ = host_.add({0, kHeapStart, 0, kHeapStart, kHeapStart + 8});
    meta_map_ = host_.add({host_.next(), smi(layout_.types.map)});
    bytecode_ = add(layout_.types.bytecode, {smi(10)});
    closure_ = host_.add({});
  }

  Tagged add(u32 type, std::vector<u64> fields) {
    fields.insert(fields.begin(), host_.add({meta_map_, smi(type)}));
    return host_.add(std::move(fields));
  }

  Tagged string(char letter) { return add(8, {smi(1), static_cast<u64>(letter)}); }

  // Gives the bytecode's and the closure's addresses to a function of a new script.
  void compile(char name) {
    const Tagged script = add(layout_.types.script, {string(';'), string('s'), 0, 0, 0, 0, 0, smi(name)});
    const Tagged scope = add(layout_.types.scope_info, {smi(3 << 12), 0, 0, string(name), 0, 0, smi(1)});
    host_.word(closure_, 4) = add(layout_.types.shared, {bytecode_, scope, 0, script});
  }

  void collect() { ++host_.word(chunk_, 8); }

  std::string name_at(u64 time) {
    FrameSlots slots;
    slots.context = slots.closure = closure_;
    slots.bytecode = bytecode_;
    budget_.renew({});
    frames_->begin(time, 1);
    const std::optional<FrameId> frame = frames_->interpreted(slots);
    return frame ? host_.frames[*frame].lines[0].function : "?";
  }

  // A module that has function 7 at kWasmCode, in a tree of one node. Gives that node.
  u64 instantiate() {
    const auto raw = [this](std::vector<u64> fields) { return host_.add(std::move(fields)) - 1; };
    const u64 module = raw({});
    for (int more = 0; more < 4; ++more) raw({});
    const u64 node = raw({0, module + 32, 0, 0, kWasmCode, raw({module, kWasmCode, 0, 64, smi(7)})});
    // The magic number, and a section that exports function 7 as "e".
    wasm_bytes_ = raw({0x16d736100, 0x07006501010507});
    const u64 stale = raw({raw({0x16d736100}), 8});
    const u64 fields[] = {stale, raw({wasm_bytes_, 15}), 0, raw({module, kWasmCode - 64, 0, 64, smi(~0U)}), 0,
                          node};
    std::ranges::copy(fields, &host_.word(module, 0));
    const Tagged foreign = add(200, {raw({0, 0, 0, raw({module})})});
    wasm_script_ = add(layout_.types.script, {});
    instance_ = add(200, {add(layout_.types.wasm_module, {0, 0, foreign, wasm_script_})});
    return node;
  }

  std::string wasm_name_at(u64 time) {
    FrameSlots slots;
    slots.context = kWasmMarker;
    slots.closure = instance_;
    budget_.renew({});
    frames_->begin(time, 1);
    const std::optional<FrameId> frame = frames_->compiled(kWasmCode, false, slots);
    return frame ? host_.frames[*frame].lines[0].function : "?";
  }

  Layout layout_;
  FakeHeapHost host_;
  WorkBudget budget_{host_};
  std::optional<ScriptFrames> frames_{std::in_place, host_, layout_, budget_};
  Tagged chunk_, meta_map_, bytecode_, closure_, instance_ = 0, wasm_script_ = 0;
  u64 wasm_bytes_ = 0;
};

TEST_F(V8Heap, AFunctionThatTookAnothersPlaceAfterTheSampleIsNotNamed) {
  compile('a');
  EXPECT_EQ(name_at(monotonic_now()), "a");
  const u64 sampled = monotonic_now();
  collect();
  compile('b');
  EXPECT_EQ(name_at(sampled), "?");
  EXPECT_EQ(name_at(monotonic_now()), "b");
}

TEST_F(V8Heap, DeadCodeThatWasNotYetSweptDoesNotNameItsSuccessor) {
  compile('a');
  EXPECT_EQ(name_at(monotonic_now()), "a");
  const u64 sampled = monotonic_now();
  collect();
  EXPECT_EQ(name_at(sampled), "a");
  compile('b');
  EXPECT_EQ(name_at(monotonic_now()), "b");
}

TEST_F(V8Heap, AScriptWhoseSourceIsBeingMovedIsFollowedOnlyToAString) {
  compile('a');
  const Tagged script = host_.word(host_.word(closure_, 4), 4);
  const Tagged moved = string(';');
  host_.word(host_.word(script, 1), 0) = bytecode_ - 1;
  EXPECT_EQ(name_at(monotonic_now()), "?");
  host_.word(host_.word(script, 1), 0) = moved - 1;
  EXPECT_EQ(name_at(monotonic_now()), "a");
}

TEST_F(V8Heap, AFunctionWhoseClosureHasGoneIsLookedForOnlyWhileNothingHasBeenFreed) {
  compile('a');
  host_.word(closure_, 4) = 0;
  EXPECT_EQ(name_at(monotonic_now()), "a");
  frames_.emplace(host_, layout_, budget_);
  collect();
  EXPECT_EQ(name_at(monotonic_now()), "?");
}

TEST_F(V8Heap, ARecursionWithoutANameIsNotReadAtEveryFrame) {
  const u64 time = monotonic_now();
  for (int frame = 0; frame < 10; ++frame) EXPECT_EQ(name_at(time), "?");
  host_.reads = 0;
  for (int frame = 0; frame < 1500; ++frame) name_at(time);
  EXPECT_EQ(host_.reads, 0U);
}

TEST_F(V8Heap, AStringThatContainsItselfCostsBoundedWork) {
  compile('a');
  const Tagged shared = host_.word(closure_, 4);
  const Tagged loop = add(41, {smi(1)});
  host_.word(loop, 2) = host_.word(loop, 3) = loop;
  host_.word(host_.word(shared, 2), 4) = loop;
  EXPECT_EQ(name_at(monotonic_now()), "?");
  EXPECT_LE(host_.reads, WorkBudget::kWorkPerWalk);
}

TEST_F(V8Heap, DamageCostsBoundedWork) {
  compile('a');
  const std::vector<u64> intact = host_.words;
  std::mt19937_64 random(7);
  for (int round = 0; round < 500; ++round) {
    host_.words = intact;
    for (int damage = 0; damage < 8; ++damage) {
      const u64 values[] = {random(), smi(random() % 300), intact[random() % intact.size()]};
      host_.words[random() % intact.size()] = values[random() % 3];
    }
    frames_.emplace(host_, layout_, budget_);
    host_.reads = 0;
    name_at(monotonic_now());
    EXPECT_LE(host_.reads, WorkBudget::kWorkPerWalk);
  }
}

TEST_F(V8Heap, APatternCountsOnlyIfItsDataLeadsBackToTheCode) {
  Heap heap(host_, layout_, budget_);
  const CodeObject code{heap.object(add(layout_.types.code, {1, 1, 1}))};
  const auto pattern_with = [&](Tagged compiled) {
    const Tagged data = add(200, {smi(4), 0, string('p'), 0, compiled});
    return pattern_of(heap, code, add(layout_.types.regular_expression, {0, 0, data}));
  };
  EXPECT_EQ(pattern_with(code.object.self), "p");
  EXPECT_EQ(pattern_with(add(layout_.types.code, {})), std::nullopt);
}

TEST_F(V8Heap, WebAssemblyThatHasGoneDoesNotNameALaterSample) {
  compile('a');
  const u64 node = instantiate();
  EXPECT_EQ(name_at(monotonic_now()), "a");
  EXPECT_EQ(wasm_name_at(monotonic_now()), "e");
  collect();
  host_.word(node, 5) = 0;
  EXPECT_EQ(wasm_name_at(monotonic_now()), "?");
}

TEST_F(V8Heap, AModuleAtAllTheAddressesOfAnotherHasItsOwnNames) {
  compile('a');
  instantiate();
  EXPECT_EQ(name_at(monotonic_now()), "a");
  EXPECT_EQ(wasm_name_at(monotonic_now()), "e");
  const u64 sampled = monotonic_now();
  collect();
  host_.word(wasm_script_, 8) = smi(1);
  host_.word(wasm_bytes_, 1) += smi(1);
  EXPECT_EQ(wasm_name_at(sampled), "?");
  EXPECT_EQ(wasm_name_at(monotonic_now()), "f");
}

TEST_F(V8Heap, ATreeOfCodeThatLeadsInACircleCostsLittle) {
  const u64 node = instantiate();
  host_.word(node, 2) = host_.word(node, 3) = node;
  host_.word(node, 5) = 0;
  EXPECT_EQ(wasm_name_at(monotonic_now()), "?");
  EXPECT_LT(host_.reads, 1000U);
}

TEST_F(V8Heap, WebAssemblyIsNamedByItsNameSectionThenItsExportsThenItsIndex) {
  using namespace std::string_view_literals;
  // It imports a memory with a maximum, a table, a global, a tag and one function.
  constexpr std::string_view kModule =
      "\0asm\1\0\0\0"
      "\2\34\5\0\0\2\1\1\2\0\0\1\160\0\1\0\0\3\143\0\0\0\0\4\0\0\0\0\0\0"
      "\7\15\3\1e\0\1\1f\0\2\1m\2\3"
      "\0\13\4name\1\4\1\2\1n"sv;
  const u64 address = host_.add({}) - 1;
  kModule.copy(reinterpret_cast<char*>(&host_.word(address, 0)), kModule.size());
  Heap heap(host_, layout_, budget_);
  const std::optional<WasmNames> names = WasmNames::read(heap, address, kModule.size());
  ASSERT_TRUE(names);
  EXPECT_TRUE(names->is_import(0));
  EXPECT_FALSE(names->is_import(1));
  EXPECT_EQ(names->name_of(1), "e");
  EXPECT_EQ(names->name_of(2), "n");
  EXPECT_EQ(names->name_of(3), "wasm-function[3]");
  EXPECT_FALSE(WasmNames::read(heap, address, kModule.size() - 1));
}

TEST(V8SourceMap, ThatIsMalformedIsRefused) {
  EXPECT_NE(SourceMap::parse(R"({"sources": [null], "mappings": "AAAA,C;;AEAAC"})", "/"), nullptr);
  for (const char* json : {"", "[]", R"({"sources": 1})", R"({"sources": [], "mappings": "AAAAAA"})",
                           R"({"sources": [], "mappings": "gggggggggg"})"})
    EXPECT_EQ(SourceMap::parse(json, "/"), nullptr) << json;
}

}  // namespace
}  // namespace rootward::v8
