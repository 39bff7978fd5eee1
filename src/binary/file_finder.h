// Finds the files behind a mapping: the binary itself, and its debug files.
#pragma once

#include "binary/binary.h"
#include "binary/debuginfod.h"
#include "binary/process_view.h"

namespace rootward {

// Whether two build ids in hex name the same build. perf pads short ones with
// zeros, and the kernel cuts long ones to 20 bytes.
bool same_build_id(std::string_view left, std::string_view right);

// The build id of the file that dwz moved this one's shared DWARF to, or nothing.
std::string shared_dwarf_id(const ElfFile& elf);

// Every file that it returns has been checked to be the right one. Safe to share between threads.
class FileFinder {
 public:
  explicit FileFinder(BinarySearch search);

  const BinarySearch& search() const { return search_; }

  // `view` is that of a running process that mapped the file, or null. `opened` may be the file, or is -1.
  // `mapped_at` is the time of day at which it was mapped, or 0.
  Result<std::unique_ptr<ElfFile>> binary(const FileIdentity& wanted, const ProcessView* view, int opened,
                                          u64 mapped_at) const;

  // The ELF file inside the mapped one that has the mapped code, or null; and the version of the outer file.
  std::pair<std::unique_ptr<ElfFile>, FileVersion> archive_member(const MappingEvent& mapping,
                                                                  const ProcessView* view) const;

  // As Binary::open_named_file(), for the binary at `binary_path`.
  void open_named_file(const std::string& path, const std::string& binary_path, const ProcessView* view,
                       const Binary::TakeFile& take) const;

  // By build id or .gnu_debuglink. `path` is the binary's, as its process saw it.
  // Null if there is none. These two use what debuginfod has cached, but download nothing.
  std::unique_ptr<ElfFile> debug_file(const ElfFile& elf, const std::string& path,
                                      const ProcessView* view) const;

  // By .gnu_debugaltlink.
  std::unique_ptr<ElfFile> shared_dwarf_file(const ElfFile& elf, const ProcessView* view) const;

  // Null if there is none; an error if one may exist but could not be fetched. `path` is the binary's.
  Result<std::unique_ptr<ElfFile>> download(debuginfod::Kind kind, const std::string& build_id,
                                            std::string_view path) const;

  // A vmlinux file, or null.
  std::unique_ptr<ElfFile> kernel_image(const std::string& build_id) const;

  // Where perf keeps what it copied for a build: `name` is "/elf", "/kallsyms" and so on.
  std::vector<std::string> cached(const std::string& build_id, std::string_view name) const;

 private:
  struct Candidate;
  using Candidates = std::vector<Candidate>;

  OpenedFile open(const Candidate& candidate) const;
  std::unique_ptr<ElfFile> elf_at(const Candidate& candidate) const;
  std::unique_ptr<ElfFile> first_with_build_id(const Candidates& candidates, const std::string& id) const;

  // Adds where a path that comes from a process may lead.
  void add_paths(const std::string& path, const ProcessView* view, Candidates& candidates) const;
  Candidates places_of_binary(const std::string& path, const ProcessView* view) const;
  void add_cached(const std::string& build_id, std::string_view name, Candidates& candidates) const;
  static void add_downloaded(debuginfod::Kind kind, const std::string& build_id, Candidates& candidates);
  Candidates debug_files_by_id(const std::string& build_id, const ProcessView* view) const;
  std::unique_ptr<ElfFile> by_debug_link(const ElfFile& elf, const std::string& path,
                                         const ProcessView* view) const;

  BinarySearch search_;
  std::string perf_cache_;
};

}  // namespace rootward
