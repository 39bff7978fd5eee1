// Finds the files behind a mapping: the binary itself, and its debug files.
#pragma once

#include "binary/binary.h"
#include "binary/debuginfod.h"
#include "binary/process_view.h"

namespace rootward {

// Whether two build ids in hex name the same build. perf pads short ones with
// zeros, and the kernel cuts long ones to 20 bytes.
bool same_build_id(std::string_view left, std::string_view right);

// Every file that it returns has been checked to be the right one. Safe to share between threads.
class FileFinder {
 public:
  explicit FileFinder(BinarySearch search);

  const BinarySearch& search() const { return search_; }

  // `view` is that of a running process that mapped the file, or null. `opened` may be the file, or is -1.
  Result<std::unique_ptr<ElfFile>> binary(const FileIdentity& wanted, const ProcessView* view,
                                          int opened) const;

  // By build id or .gnu_debuglink. `path` is the binary's, as its process saw it.
  // Null if there is none; an error if one may exist but could not be fetched.
  Result<std::unique_ptr<ElfFile>> debug_file(const ElfFile& elf, const std::string& path,
                                              const ProcessView* view) const;

  // By .gnu_debugaltlink.
  std::unique_ptr<ElfFile> shared_dwarf_file(const ElfFile& elf, const ProcessView* view) const;

  // A vmlinux file, or null.
  std::unique_ptr<ElfFile> kernel_image(const std::string& build_id) const;

  // Where perf keeps what it copied for a build: `name` is "/elf", "/kallsyms" and so on.
  std::vector<std::string> cached(const std::string& build_id, std::string_view name) const;

 private:
  struct Candidate;
  using Candidates = std::vector<Candidate>;

  static std::unique_ptr<ElfFile> first_with_build_id(const Candidates& candidates, const std::string& id);
  Result<std::unique_ptr<ElfFile>> download(Debuginfod::Kind kind, const std::string& build_id) const;

  // Adds where a path that comes from a process may lead.
  void add_places(const std::string& path, const ProcessView* view, Candidates& candidates) const;
  void add_cached(const std::string& build_id, std::string_view name, Candidates& candidates) const;
  Candidates debug_files_by_id(const std::string& build_id, const ProcessView* view) const;
  std::unique_ptr<ElfFile> by_debug_link(const ElfFile& elf, const std::string& path,
                                         const ProcessView* view) const;

  BinarySearch search_;
  std::string perf_cache_;
  mutable Debuginfod debuginfod_;
};

}  // namespace rootward
