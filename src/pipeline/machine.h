// What all the processes of one recording share: binaries, their rules, and frame ids.
#pragma once

#include <unordered_map>

#include "pipeline/resolver.h"
#include "unwind/unwind_table.h"

namespace rootward {

struct Image {
  // Null if the binary is missing.
  UnwindTable* table();

  std::shared_ptr<Binary> binary;
  FlatMap<FrameId> frames{};  // By code_key() of the linked address.
  std::unique_ptr<UnwindTable> loaded_table{};
};

class Machine {
 public:
  Machine(const BinarySearch& search, Profile& profile);

  Image& image_of(const MappingEvent& mapping);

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

 private:
  BinaryStore binaries_;
  std::unordered_map<const Binary*, Image> images_;
  FrameId next_frame_;
  FlatMap<FrameId> kernel_frames_;
  FlatMap<FrameId> unknown_frames_;
};

}  // namespace rootward
