// Finds the ELF file that some executable memory is a copy of.
#pragma once

#include "binary/process_view.h"
#include "process/live_process.h"
#include "process/loaded_elf.h"
#include "resolve/mapped_code.h"

namespace rootward {

// One look at a running process. The places where a file is tried, in order:
//
//   - where it was mapped before, or where its other segments still are;
//   - where ELF headers lie in the memory before the code.
//
// A file counts only for the pages that equal its own, byte for byte.
class OriginSearch {
 public:
  // `tid` is one of the process's threads.
  OriginSearch(ImageStore& images, TargetMemory& memory, i32 pid, i32 tid);

  // A mapping for the pages around `address` that are such a copy, or null. They lie within `range`.
  // `replaced` is the file that was mapped there before, or null. Only code that `has_run` is worth a long
  // search, and is sure to have been loaded in full.
  std::shared_ptr<CodeMapping> find(const MappedCode::Space::Range& range, u64 address, CodeMapping* replaced,
                                    bool has_run);

 private:
  struct Wanted;

  std::vector<MapsLine> read_maps() const;
  std::shared_ptr<Image> image_of(const MapsLine& line);
  std::shared_ptr<CodeMapping> verify(Wanted& wanted, const std::shared_ptr<Image>& image, u64 bias);
  std::shared_ptr<CodeMapping> beside(Wanted& wanted, const MapsLine& neighbour);
  std::optional<LoadedElf> headers_before(const Wanted& wanted);
  std::shared_ptr<CodeMapping> by_headers(Wanted& wanted, const LoadedElf& loaded);
  std::shared_ptr<CodeMapping> by_place(Wanted& wanted, CodeMapping* replaced);

  ImageStore& images_;
  TargetMemory& memory_;
  const i32 pid_;
  i32 shown_by_;  // A main thread that has exited shows no mappings.
  std::vector<MapsLine> maps_;
  ProcessView::Ptr view_;
};

}  // namespace rootward
