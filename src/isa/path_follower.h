// Follows the paths through machine code from one instruction, taking both ways at each branch.
//
//   PathFollower paths(address, state, budget);
//   while (paths.next()) {
//     const Instruction instruction = decode(code_at(paths.address()));
//     ...  // Look at paths.state(), and apply the instruction to it.
//     paths.advance(instruction);
//   }
//
// The follower keeps the waiting paths, the visited addresses and the budget. The caller supplies the
// instructions and what they mean: it ends a path by not advancing it, and steers one by changing the
// flow of the instruction that it passes. Calls are stepped over.
#pragma once

#include "base/hash_map.h"
#include "isa/instruction.h"

namespace rootward {

// In both orders, the path that falls through a branch comes before the one that takes it.
enum class PathOrder : u8 {
  depth_first,
  nearest_first,  // Paths take turns, each until its next branch.
};

// Each path has its own copy of `State`.
template <class State>
class PathFollower {
 public:
  PathFollower() = default;
  PathFollower(u64 address, State state, u32 budget) { start(address, std::move(state), budget); }

  // Forgets any earlier search. `budget` bounds the instructions of all paths together.
  void start(u64 address, State state, u32 budget, PathOrder order = PathOrder::depth_first) {
    path_ = {address, std::move(state)};
    budget_ = budget;
    order_ = order;
    goes_on_ = true;
    waiting_.clear();
    first_waiting_ = 0;
    ++search_;
    if (blocks_.size() > kMostBlocksKept) blocks_.clear();
    block_ = nullptr;
  }

  // Moves to an instruction that no path has advanced over. False once the paths or the budget run out.
  bool next() {
    while (budget_ > 0 && (std::exchange(goes_on_, false) || take_waiting())) {
      --budget_;
      if (block_ == nullptr || path_.address / kBlockSize != block_number_) enter_block();
      if ((block_->visited & own_bit()) == 0) return true;
    }
    return false;
  }

  u64 address() const { return path_.address; }
  State& state() { return path_.state; }
  const State& state() const { return path_.state; }

  // Moves the path over `instruction`, which is at address().
  void advance(const Instruction& instruction) {
    block_->visited |= own_bit();
    const u64 target = instruction.target(path_.address);
    path_.address = instruction.flow == Flow::jump ? target : path_.address + instruction.length;
    goes_on_ = instruction.flow == Flow::jump || !instruction.ends_path();
    if (instruction.flow != Flow::conditional) return;
    end_turn();
    waiting_.emplace_back(path_).address = target;
  }

  // After advance(): where paths take turns, this one goes behind those that wait.
  void end_turn() {
    if (order_ == PathOrder::nearest_first && std::exchange(goes_on_, false)) waiting_.push_back(path_);
  }

 private:
  // Paths run through consecutive addresses, so a word of bits for each block saves most lookups.
  static constexpr u64 kBlockSize = 64;
  static constexpr std::size_t kMostBlocksKept = 4096;

  // Blocks outlive a search, so that the next one need not allocate them again.
  struct Block {
    u64 search = 0;
    u64 visited = 0;
  };

  struct Path {
    u64 address = 0;
    State state{};
  };

  u64 own_bit() const { return u64{1} << path_.address % kBlockSize; }

  void enter_block() {
    block_number_ = path_.address / kBlockSize;
    block_ = &blocks_[block_number_];
    if (block_->search != search_) *block_ = {search_, 0};
  }

  bool take_waiting() {
    if (first_waiting_ == waiting_.size()) return false;
    if (order_ == PathOrder::nearest_first) {
      path_ = std::move(waiting_[first_waiting_++]);
    } else {
      path_ = std::move(waiting_.back());
      waiting_.pop_back();
    }
    return true;
  }

  Path path_;
  u32 budget_ = 0;
  PathOrder order_ = PathOrder::depth_first;
  bool goes_on_ = false;
  std::vector<Path> waiting_;
  std::size_t first_waiting_ = 0;
  u64 search_ = 0;
  HashMap<u64, Block> blocks_;
  Block* block_ = nullptr;
  u64 block_number_ = 0;
};

}  // namespace rootward
