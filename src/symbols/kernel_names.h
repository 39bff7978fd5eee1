// Names for addresses in the kernel, its modules and its BPF programs.
#pragma once

#include <chrono>
#include <map>

#include "binary/symbol_table.h"
#include "symbols/bpf_functions.h"
#include "symbols/running_kernel.h"
#include "symbols/symbolizer.h"

namespace rootward {

// Symbols are looked for when the first address is.
class KernelNames {
 public:
  KernelNames(const SymbolOptions& options, std::vector<std::string>& notes)
      : options_(options), notes_(notes) {}

  void add_mapping(const MappingEvent& mapping);
  FrameDescription describe(u64 address, bool is_return);

 private:
  enum class Source : u8 { unknown, none, running, list, image };
  using Symbol = Kallsyms::Symbol;

  // A module or a BPF program that a file says was there.
  struct Part {
    u64 end = 0;
    FileIdentity file;
    bool looked_for = false;
    std::optional<u64> shift{};  // From its recorded addresses to those of list_, if it is there.
  };

  Source choose_source();
  Source use_list(const std::string& path);
  Source use_running_kernel();
  Source use_image();
  bool has_recorded_extent(const Kallsyms& symbols) const;
  std::optional<u64> shift_of_module(const Part& part, u64 start) const;

  std::optional<Symbol> in_kernel(u64 address) const;
  std::optional<Symbol> in_part(Part& part, u64 start, u64 address);
  std::optional<Symbol> in_running_kernel(u64 address);

  const SymbolOptions& options_;
  std::vector<std::string>& notes_;

  // What was recorded. The anchor is a symbol whose address shows where the kernel lay.
  MappingEvent kernel_;
  std::string anchor_;
  std::map<u64, Part> parts_;

  Source source_ = Source::unknown;
  u64 shift_ = 0;  // From recorded addresses to those of the source.
  Kallsyms list_;
  std::vector<LoadedModule> modules_;
  BpfFunction bpf_function_;  // Holds the name of the last one that was found.
  std::unique_ptr<ElfFile> image_;
  std::optional<SymbolTable> image_symbols_;
  std::optional<std::chrono::steady_clock::time_point> listed_at_;  // Unset while list_ is a saved copy.
};

}  // namespace rootward
