// The function names that a perf.data file holds itself.
#pragma once

#include "formats/perf/file_info.h"

namespace rootward::perf {

// simpleperf and hiperf store the symbols that their samples hit, since their
// files are read on another machine. perf stores those of BPF programs.
class EmbeddedSymbols {
 public:
  explicit EmbeddedSymbols(const FileInfo& info);

  void add_kernel_mapping(const MappingEvent& mapping);
  void add_ksymbol_record(Bytes record);
  void add_kallsyms_record(Bytes record);

  // For the files that we write: gives `chain` with one address in place of each frame's inlined functions
  // and its real one. describe() knows those addresses. The result lasts until the next call.
  std::span<const u64> join_inlined(std::span<const u64> chain);

  // `mapping` is null for the kernel, and where nothing is mapped.
  std::optional<FrameDescription> describe(const MappingEvent* mapping, u64 address, bool is_return) const;

 private:
  struct Symbol {
    u64 size = 0;
    std::string name;
    FrameKind kind = FrameKind::kernel;
  };

  struct Table {
    // What a symbol's address, less `bias`, is counted from.
    enum Base : u8 { zero, mapping_start, file_start };

    Base base = zero;
    u64 bias = 0;
    FrameKind kind = FrameKind::kernel;
    std::map<u64, Symbol> symbols{};
  };

  std::optional<FrameDescription> describe_joined(StackId functions) const;
  Table& add_simpleperf_table(std::string_view path, u32 type, u64 least_address, u64 its_offset);
  void read_simpleperf_files(Bytes content);
  void read_simpleperf_files2(Bytes content);
  void read_simpleperf_file2(std::string_view message);
  void read_hiperf_files(Bytes content);
  std::optional<FrameDescription> find(const Table& table, const MappingEvent& mapping, u64 address,
                                       bool is_return) const;

  Dialect dialect_;
  bool swapped_;
  std::map<std::string, Table, std::less<>> tables_;
  std::map<u64, MappingEvent> kernel_modules_;
  Table loaded_;  // From KSYMBOL records.

  // The functions of each joined frame, by the numbers of their names, with the real one as the leaf.
  StackTable joined_frames_;
  std::vector<u64> joined_chain_;
};

}  // namespace rootward::perf
