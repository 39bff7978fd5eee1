// Code that runs from a copy of its ELF file: text that was moved to huge pages, a library that the program
// loaded by itself, an unpacked executable. The kernel tells only of memory without such a file, just as it
// does for a JIT's code. This decides when to search for the file, and puts what is found in the MappedCode.
#pragma once

#include "process/target_memory.h"
#include "resolve/mapped_code.h"

namespace rootward {

// One for each process. It does nothing unless that is running.
class CopiedCode {
 public:
  CopiedCode(ImageStore& images, TargetMemory& memory, MappedCode& code, i32 pid)
      : images_(images), memory_(memory), code_(code), pid_(pid) {}

  void inherit_from(const CopiedCode& parent);

  // To be called before the MappedCode gets it.
  void on_mapping(CodeMapping& mapping);

  // Whether there is any memory to examine.
  bool is_active() const { return is_active_; }

  // Tells of the sample in hand.
  void advance_to(u64 time, i32 tid) {
    time_ = time;
    tid_ = tid;
  }

  // Examines the new mappings that are likely to be copies, before any sample is met in them.
  void examine_new_mappings();

  // For an address that has run. If it is known as a file or a copy of one, checks that it still is.
  // `is_generated` is asked whether a runtime takes the code for its own.
  void examine(u64 address, const std::function<bool()>& is_generated);

  // Whether any address has come to stand for something else since the last call.
  bool take_changes() { return std::exchange(has_changes_, false); }

 private:
  struct Failures {
    u64 next_try = 0;
    u32 count = 0;
  };

  bool is_intact(const MappedCode::Space::Range& range, u64 address);
  void check_file_at(u64 address);
  CodeMapping* replaced_at(u64 address) const;
  bool may_search(bool is_first_try);
  bool adopt(std::shared_ptr<CodeMapping> copy);

  ImageStore& images_;
  TargetMemory& memory_;
  MappedCode& code_;
  const i32 pid_;
  i32 tid_ = 0;
  u64 time_ = 0;
  bool is_active_ = false;
  bool has_changes_ = false;
  MappedCode::Space replaced_;       // The last ELF file that each address has ceased to stand for.
  std::vector<u64> likely_;          // Where the mappings begin that examine_new_mappings() is to look at.
  HashMap<u64, Failures> failures_;  // By the start of a range.
  HashMap<u64, u64> file_checked_until_;  // Likewise.
  u64 paid_off_at_ = 0;                   // When the searches that failed will have been earned back.
};

}  // namespace rootward
