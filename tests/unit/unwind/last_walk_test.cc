// A walk that reuses the last one, against the full walk and against the stack as it was built.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "unwind/walker.h"

namespace rootward {
namespace {

// Small pages make for many of them.
constexpr u64 kPageBytes = 256;
constexpr u64 kTop = 0x100000;
constexpr u64 kRoot = 100;
constexpr u64 kFunctions = 6;

// Function 0 is a runtime's, which steps over its frames itself. The odd ones have frame pointers.
class ChangingCode final : public CodeMap, public Stepper {
 public:
  static u64 frame_size(u64 function) { return function == 4 ? 600 : 16 + 8 * function; }

  Stepper* stepper_for(u64 address) override { return claims(address) ? this : nullptr; }
  FrameId native_frame(u64 address, bool /*is_return*/) override { return address + 1000 * compilation; }
  const FrameRule* frame_rule(u64 /*address*/, bool /*is_return*/) override { return nullptr; }
  bool may_be_return_address(u64 /*address*/) override { return true; }
  void begin_walk(const Capture& /*capture*/) override {}

  Site resolve(u64 address, bool is_return) override {
    const FrameId frame = claims(address) ? Site::kAskEachTime : native_frame(address, is_return);
    if (address == kRoot) return {{.kind = Rule::root}, frame};
    if (address >= kFunctions || address == unloaded) return {{.kind = Rule::not_code}};
    if (address % 2 == 1) return {{16, -8, -16, Rule::from_fp}, frame};
    return {{static_cast<i32>(frame_size(address)), -8, 0, Rule::from_sp}, frame};
  }

  bool claims(u64 address) override { return address == 0; }

  // What it adds does not come from the stack, and differs at every sample.
  Step step(Cursor& /*cursor*/, const Memory& /*memory*/, std::vector<FrameId>& frames) override {
    frames.push_back(script_line);
    return {Step::native};
  }

  u32 compilation = 0;
  u64 unloaded = kFunctions;
  FrameId script_line = 0;
};

// A thread's stack, and copies of it that share the pages which have not changed.
class SimulatedThread {
 public:
  std::size_t depth() const { return calls_.size() - 1; }

  void call(u64 function) {
    const Call& caller = calls_.back();
    words_[caller.sp - 8] = caller.function;
    if (function % 2 == 1) words_[caller.sp - 16] = caller.fp;
    calls_.push_back({function, caller.sp - ChangingCode::frame_size(function),
                      function % 2 == 1 ? caller.sp - 16 : caller.fp});
  }

  void return_to(std::size_t depth) { calls_.resize(depth + 1); }
  u64 function_at(std::size_t depth) const { return calls_[depth].function; }

  void write_local(std::size_t depth, u64 value) {
    if (calls_[depth].function != 0) words_[calls_[depth].sp] = value;
  }

  std::vector<FrameId> expected(ChangingCode& code) const {
    std::vector<FrameId> frames;
    for (const Call& call : calls_) {
      frames.push_back(code.native_frame(call.function, true));
      if (call.function == 0) frames.push_back(code.script_line);
    }
    std::reverse(frames.begin(), frames.end());
    return frames;
  }

  struct Copy {
    std::vector<std::shared_ptr<const std::vector<u64>>> pages;
    std::vector<Segment> segments;
  };

  Capture capture(std::optional<u64> absent_page) {
    const auto copy = std::make_shared<Copy>();
    const Call& top = calls_.back();
    for (u64 address = top.sp / kPageBytes * kPageBytes; address < kTop; address += kPageBytes) {
      if (address == absent_page) continue;
      std::vector<u64> content;
      for (u64 word = address; word < address + kPageBytes; word += 8) content.push_back(words_[word]);
      auto& page = mirror_[address];
      if (!page || *page != content) page = std::make_shared<const std::vector<u64>>(content);
      copy->pages.push_back(page);
      copy->segments.push_back({address, {reinterpret_cast<const u8*>(page->data()), kPageBytes}});
    }
    Capture capture{.arch = Arch::x86_64, .segments = copy->segments, .owner = copy};
    capture.registers.pc = top.function;
    capture.registers.set(x86_64::rsp, top.sp);
    capture.registers.set(x86_64::rbp, top.fp);
    return capture;
  }

 private:
  struct Call {
    u64 function;
    u64 sp;
    u64 fp;
  };

  std::vector<Call> calls_{{kRoot, kTop - 8, 0}};
  std::unordered_map<u64, u64> words_;
  std::map<u64, std::shared_ptr<const std::vector<u64>>> mirror_;
};

class LastWalkTest : public testing::Test {
 protected:
  // Gives whether the walk reached the root.
  bool check(std::optional<u64> absent_page = {}) {
    ++code_.script_line;
    const Capture capture = thread_.capture(absent_page);
    Walk reusing;
    Walk full;
    walk_stack(code_, sites_, capture, reusing, last_);
    SiteCache fresh;
    walk_stack(code_, fresh, capture, full);
    kept_ = capture.owner;
    EXPECT_EQ(reusing.frames, full.frames);
    EXPECT_EQ(reusing.end, full.end);
    EXPECT_EQ(reusing.last_sp, full.last_sp);
    if (!absent_page && code_.unloaded == kFunctions) {
      EXPECT_EQ(reusing.frames, thread_.expected(code_));
    }
    return reusing.end == StackEnd::root;
  }

  ChangingCode code_;
  SiteCache sites_;
  SimulatedThread thread_;
  LastWalk last_;
  std::shared_ptr<const void> kept_;
};

TEST_F(LastWalkTest, EqualsTheFullWalkWhateverTheThreadAndItsCodeDo) {
  std::mt19937 random(1);
  const auto any_function = [&] { return random() % 60 == 0 ? 0 : 1 + random() % (kFunctions - 1); };
  int whole = 0;
  for (int round = 0; round < 1500 && !HasFailure(); ++round) {
    while (thread_.depth() < 60) thread_.call(any_function());
    const std::size_t depth = thread_.depth();
    const std::size_t somewhere = 1 + random() % depth;
    std::optional<u64> absent_page;
    switch (random() % 10) {
      case 0: thread_.write_local(somewhere, random() % kFunctions); break;
      case 1: {
        // It returns, and comes back to the same depth by a path that differs in one function.
        std::vector<u64> path;
        for (std::size_t level = somewhere; level <= depth; ++level)
          path.push_back(thread_.function_at(level));
        path.front() = any_function();
        if (path.size() > 1 && random() % 2 == 0)
          std::swap(path[0] = thread_.function_at(somewhere), path[1]);
        thread_.return_to(somewhere - 1);
        for (const u64 function : path) thread_.call(function);
        break;
      }
      case 2:
        ++code_.compilation;
        code_.unloaded = random() % 4 == 0 ? 1 + random() % (kFunctions - 1) : kFunctions;
        sites_.clear();
        break;
      case 3: absent_page = kTop - (1 + random() % 20) * kPageBytes; break;
      case 4: kept_.reset(); break;
      default:
        thread_.return_to(depth - random() % 8);
        for (u64 more = random() % 8; more > 0; --more) thread_.call(any_function());
    }
    whole += check(absent_page) ? 1 : 0;
  }
  EXPECT_GT(whole, 750);
}

TEST_F(LastWalkTest, DoesNotReadThePagesThatAreShared) {
  for (int depth = 0; depth < 300; ++depth) thread_.call(2);
  check();
  check();
  // Nothing may change a shared page, so a walk that notices this has read it.
  const Capture capture = thread_.capture({});
  const Bytes middle = capture.segments[capture.segments.size() / 2].bytes;
  std::fill_n(const_cast<u8*>(middle.data()), middle.size(), 0xff);
  Walk walk;
  walk_stack(code_, sites_, capture, walk, last_);
  EXPECT_EQ(walk.frames, thread_.expected(code_));
  walk_stack(code_, sites_, capture, walk);
  EXPECT_EQ(walk.end, StackEnd::bad_address);
}

TEST(Memory, AWordMayLieInTwoSegments) {
  const u8 bytes[] = {1, 2, 3, 4, 5, 6};
  const Segment segments[] = {{102, {bytes + 2, 3}}, {100, {bytes, 2}}};
  const Memory memory(segments);
  u32 word = 0;
  EXPECT_TRUE(memory.read(101, word));
  EXPECT_EQ(word, 0x05040302U);
  EXPECT_FALSE(memory.read(102, word));
  EXPECT_EQ(word, 0x05040302U);
}

}  // namespace
}  // namespace rootward
