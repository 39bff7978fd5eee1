// Walks a copied stack from the sampled instruction to the root.
#pragma once

#include <bit>

#include "unwind/last_walk.h"
#include "unwind/stepper.h"
#include "unwind/unwind_table.h"

namespace rootward {

// All that a walk needs to know about one code address, found with one lookup.
struct Site {
  static constexpr FrameId kAskEachTime = ~FrameId{0};

  Rule rule;
  FrameId frame = kAskEachTime;
};

// A process's code, as the walker sees it. Addresses are the process's own.
class CodeMap {
 public:
  virtual ~CodeMap() = default;

  virtual Site resolve(u64 address, bool is_return) = 0;

  // Pointer authentication signs a return address in the bits that the kernel does not use for addresses:
  // those from 39 up, or from as high as 52. The highest code tells how many to keep.
  u64 unsigned_bits() const { return unsigned_bits_ != 0 ? unsigned_bits_ : (u64{1} << 48) - 1; }

  // A site with no frame of its own may belong to a runtime.
  virtual Stepper* stepper_for(u64 address) = 0;
  virtual FrameId native_frame(u64 address, bool is_return) = 0;
  virtual const FrameRule* frame_rule(u64 address, bool is_return) = 0;
  virtual bool may_be_return_address(u64 address) = 0;

  // Reads code that no file holds. Returns how many bytes it got.
  virtual std::size_t read_generated_code(u64 /*address*/, std::span<u8> /*into*/) { return 0; }

  // Tells the steppers that a walk starts.
  virtual void begin_walk(const Capture& capture) = 0;

 protected:
  void note_code_end(u64 end) { unsigned_bits_ |= ~u64{0} >> std::countl_zero((end - 1) | 1); }

 private:
  u64 unsigned_bits_ = 0;
};

// The walker's only state between walks. The caller owns one for each CodeMap and thread that walks it,
// and clears it when the map would answer otherwise.
class SiteCache {
 public:
  Site site(CodeMap& code, u64 address, bool is_return);

  // A return site that has a frame of its own, and a rule that needs only the stack and frame pointers.
  struct PlainSite {
    u64 address = 0;
    Site site;
  };

  // Those that were met last, each at the index that the low bits of its address give. Finding one there
  // takes a single load, and a walk waits for that at every frame. The size is a power of two.
  std::span<PlainSite> recent_plain_sites();

  // Null unless site() has been asked already, and the site is plain.
  const Site* find_plain_site(u64 return_address) const;

  void clear() { *this = {}; }

  // No other cache has had it, nor this one before it was cleared.
  u64 version() const { return version_; }

 private:
  static u64 next_version();

  u64 version_ = next_version();
  HashMap<u64, Site> sites_;
  std::vector<PlainSite> recent_;
};

// A caller that the walk arrived at. Two walks that pass the same waypoints
// are on the same path.
struct Waypoint {
  u64 sp = 0;
  u64 pc = 0;
  u32 frames_before = 0;  // How many frames lie between it and the leaf.
};

struct Walk {
  std::vector<FrameId> frames;  // Leaf first. Whatever was recovered, even on failure.
  StackEnd end = StackEnd::root;
  u64 last_sp = 0;
  std::vector<Waypoint> waypoints;  // Only if asked for.
};

// For a runtime that looks ahead. Nothing on success, else how a walk would end there.
std::optional<StackEnd> step_over_native_frame(CodeMap& code, SiteCache& sites, const Capture& capture,
                                               const Memory& memory, Cursor& cursor);

// A frame-pointer chain of aarch64 skips the caller of a function that has made no frame record, as no leaf
// does. Gives `chain`, with that caller if it is in `link_register`; the result may lie in `buffer`.
std::span<const u64> with_leafs_caller(CodeMap& code, SiteCache& sites, std::span<const u64> chain,
                                       u64 link_register, std::vector<u64>& buffer);

// Replaces the content of `walk`, whose buffers are reused.
void walk_stack(CodeMap& code, SiteCache& sites, const Capture& capture, Walk& walk,
                bool keep_waypoints = false);

// The same result, for less where the thread's last walk can be reused.
void walk_stack(CodeMap& code, SiteCache& sites, const Capture& capture, Walk& walk, LastWalk& last);

}  // namespace rootward
