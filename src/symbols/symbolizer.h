// Turns addresses into functions, inline frames and source lines.
#pragma once

#include "symbols/function_table.h"

namespace rootward {

// An address to be named.
struct CodeAddress {
  u64 address = 0;         // As linked; the offset in the file if the ELF file is missing.
  bool is_return = false;  // The call lies just before the address.
  u64 function_start = 0;  // From the unwind tables; 0 if unknown.
};

struct SymbolOptions {
  BinarySearch search;
  bool inline_frames = true;  // False skips DWARF altogether: no inline frames, no lines.
  bool awaits_downloads = true;
  std::string kallsyms;  // The recorded kernel's symbols, if the user has them.
};

// For one thread at a time. Callers ask once for each distinct address.
class Symbolizer {
 public:
  explicit Symbolizer(SymbolOptions options, FindFunctionTable find_table = {});
  ~Symbolizer();

  // Fills in all but address_bias. Without a symbol the name is "module+0xSTART".
  FrameDescription describe(const Binary& binary, const CodeAddress& code);

  // Tells which kernel and modules a file was recorded on, and where they lay.
  // The running kernel's symbols are used if the search is live or it is the same build.
  void add_kernel_mapping(const MappingEvent& mapping);
  FrameDescription describe_kernel(u64 address, bool is_return);

  // Sentences for the user about names that are missing, new since the last call.
  std::vector<std::string> take_notes();

  // For a new profile: notes are given again, and binaries that nothing else holds are released.
  void start_over();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rootward
