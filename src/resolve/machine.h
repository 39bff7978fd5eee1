// What all the processes of one recording share: binaries, their rules, and frame ids.
#pragma once

#include <unordered_map>

#include "resolve/resolver.h"
#include "unwind/unwind_table.h"

namespace rootward {

struct Image {
  // Null if the binary is missing.
  UnwindTable* table();

  std::shared_ptr<Binary> binary;
  HashMap<u64, FrameId> frames{};  // By code_key() of the linked address.
  std::unique_ptr<UnwindTable> loaded_table{};
  bool was_mapped = true;  // Since the last release_idle_images().
};

class Machine {
 public:
  Machine(const BinarySearch& search, Profile& profile);

  std::shared_ptr<Image> image_of(const MappingEvent& mapping);

  // Every frame id is void, and they count from 0 again. Gives what they stood for, if keeps_frames.
  std::vector<PendingFrame> forget_frames();

  // Equal descriptions share a frame, so that a script that is run again adds no stacks.
  FrameId add_frame(PendingFrame frame);
  FrameId kernel_frame(u64 address, bool is_return);

  // For an address with no binary: in anonymous memory if `mapping` is set, else in nothing.
  FrameId unknown_frame(i32 pid, const MappingEvent* mapping, u64 address, bool is_return);

  // The source's own name for a frame, if it has one.
  std::optional<FrameId> frame_named_by_source(i32 pid, const MappingEvent* mapping, u64 address,
                                               bool is_return);

  const BinarySearch search;
  Profile& profile;
  std::vector<PendingFrame> pending_frames;
  Resolver::Namer source_namer;
  ProcessControl* control = nullptr;
  bool keeps_frames = false;

 private:
  struct Described {
    u64 check = 0;  // The half of the description's hash that is not the key.
    FrameId frame = 0;
  };

  void release_idle_images();
  BinaryStore binaries_;
  std::unordered_map<const Binary*, std::shared_ptr<Image>> images_;
  std::size_t next_release_ = kIdleBinariesKept;
  std::vector<PendingFrame> kept_frames_;
  FrameId next_frame_;
  HashMap<u64, FrameId> kernel_frames_;
  HashMap<u64, FrameId> unknown_frames_;
  HashMap<u64, Described> described_frames_;
};

}  // namespace rootward
