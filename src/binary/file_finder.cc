#include "binary/file_finder.h"

#include <elf.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/auxv.h>

#include <cerrno>
#include <cstdlib>

#include "base/text.h"
#include "binary/archive_member.h"
#include "binary/elf_reader.h"
#include "binary/mapped_file.h"
#include "os/clock.h"
#include "os/wall_clock.h"

namespace rootward {
namespace {

constexpr const char* kDebugStore = "/usr/lib/debug";

// A sparse file of terabytes would take minutes to sum.
constexpr u64 kLargestCheckedDebugFile = u64{8} << 30;

// `path` without "." and "..", which are resolved as text.
std::string normal_path(std::string_view path) {
  std::string normal;
  for (const std::string_view part : split(path, '/')) {
    if (part == "..")
      normal.resize(normal.empty() ? 0 : normal.rfind('/'));
    else if (part != ".")
      normal.append("/").append(part);
  }
  return normal;
}

std::string build_id_path(const std::string& id) {
  return "/.build-id/" + id.substr(0, 2) + "/" + id.substr(2);
}

std::string folder_of(const std::string& path) {
  return path.substr(0, path.size() - base_name(path).size());
}

bool is_usable_build_id(const std::string& id) {
  return id.size() > 2 && id.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// The CRC of the file as it is on disk, where the canary's byte is padding.
u32 debug_link_crc(Bytes image) {
  constexpr std::size_t kCanary = MappedFile::kCanaryOffset;
  constexpr u8 kPadding = 0;
  const u32 head = libdeflate_crc32(libdeflate_crc32(0, image.data(), kCanary), &kPadding, 1);
  return libdeflate_crc32(head, image.data() + kCanary + 1, image.size() - kCanary - 1);
}

Result<std::unique_ptr<ElfFile>> own_vdso() {
  const auto* start = reinterpret_cast<const char*>(::getauxval(AT_SYSINFO_EHDR));
  if (start == nullptr) return Error{"this kernel has no vDSO"};
  // The section headers come last.
  const auto header = load<Elf64_Ehdr>(start);
  return ElfFile::from_memory(std::string(start, header.e_shoff + u64{header.e_shnum} * header.e_shentsize),
                              "[vdso]");
}

// Frames are named a moment after they are sampled. A copy lets a file keep its names if it is overwritten
// meanwhile.
constexpr u64 kLargestCopy = 4 << 20;

// A program can be overwritten only once it has ended, so its copy never differs from the code that runs.
// Package managers do not write in place, which spares copying the system's programs.
std::unique_ptr<ElfFile> copy_of_program(int fd, const ElfFile& elf) {
  const auto is_under = [&](const char* folder) { return elf.path().starts_with(folder); };
  const bool is_program = elf.find_section(".interp") != nullptr || elf.find_section(".dynamic") == nullptr;
  if (!is_program || elf.image().size() > kLargestCopy || is_under("/usr/") || is_under("/bin/") ||
      is_under("/sbin/") || is_under("/lib"))
    return nullptr;
  const UniqueFd copy = copy_to_memory(fd);
  if (!copy || elf.changed()) return nullptr;
  auto copied = ElfFile::open(copy.get(), elf.path());
  return copied ? std::move(*copied) : nullptr;
}

// A time in the future comes from a server's clock, and tells nothing.
bool was_rewritten(const FileVersion& version, u64 mapped_at) {
  return version.changed > mapped_at && version.changed <= wall_time_at(monotonic_now());
}

// Without a build id, only the inode and the time of the last change tell whether this file was mapped.
Result<std::unique_ptr<ElfFile>> open_if_same(int fd, const FileVersion& version, const std::string& path,
                                              const FileIdentity& wanted, u64 mapped_at) {
  RW_ASSIGN(auto elf, ElfFile::open(fd, path));
  if (!wanted.build_id.empty()) {
    if (!same_build_id(elf->build_id(), wanted.build_id))
      return Error{wanted.path + " is not the build that was recorded"};
    if (auto copy = mapped_at != 0 ? copy_of_program(fd, *elf) : nullptr) return copy;
    return elf;
  }
  // Devices are not compared: on overlayfs and btrfs, stat() and the mapping disagree about them.
  if (wanted.inode != 0 && version.inode != wanted.inode)
    return Error{wanted.path + " is not the file that was recorded"};
  if (mapped_at == 0) return elf;
  const Error rewritten{wanted.path + " was rewritten after it was mapped"};
  if (was_rewritten(version, mapped_at)) return rewritten;

  if (auto copy = !elf->build_id().empty() ? copy_of_program(fd, *elf) : nullptr) return copy;
  if (!elf->build_id().empty() || version.size > kLargestCopy) return elf;
  const FileVersion before = FileVersion::of(fd);
  const UniqueFd copy = copy_to_memory(fd);
  if (!copy) return elf;
  if (before.inode == version.inode && FileVersion::of(fd) != version) return rewritten;
  return ElfFile::open(copy.get(), path);
}

}  // namespace

bool same_build_id(std::string_view left, std::string_view right) {
  constexpr std::size_t kKernelDigits = 40;
  if (left.size() > right.size()) std::swap(left, right);
  return !left.empty() && right.starts_with(left) &&
         (left.size() == kKernelDigits ||
          right.find_first_not_of('0', left.size()) == std::string_view::npos);
}

FileFinder::FileFinder(BinarySearch search) : search_(std::move(search)) {
  if (const char* folder = std::getenv("PERF_BUILDID_DIR"))
    perf_cache_ = folder;
  else if (const char* home = std::getenv("HOME"))
    perf_cache_ = std::string(home) + "/.debug";
}

struct FileFinder::Candidate {
  std::string path;
  const ProcessView* view = nullptr;  // Null to open it as ourselves.
  bool is_under_symfs = false;
};

OpenedFile FileFinder::open(const Candidate& candidate) const {
  if (candidate.view != nullptr) return candidate.view->open_or_copy(candidate.path);
  // Someone who reads a recording can wait for a slow mount, or give up.
  const RemoteMounts::Ptr guarded = search_.live ? RemoteMounts::own() : std::make_shared<RemoteMounts>();
  return open_or_copy({candidate.path, AT_FDCWD, *guarded},
                      [&] { return open_regular_file(candidate.path); });
}

std::unique_ptr<ElfFile> FileFinder::elf_at(const Candidate& candidate) const {
  const OpenedFile opened = open(candidate);
  if (!opened.fd) return nullptr;
  auto file = ElfFile::open(opened.fd.get(), candidate.path);
  return file ? std::move(*file) : nullptr;
}

std::unique_ptr<ElfFile> FileFinder::first_with_build_id(const Candidates& candidates,
                                                         const std::string& id) const {
  for (const Candidate& candidate : candidates)
    if (auto elf = elf_at(candidate); elf && same_build_id(elf->build_id(), id)) return elf;
  return nullptr;
}

void FileFinder::add_paths(const std::string& path, const ProcessView* view, Candidates& candidates) const {
  if (!search_.symfs.empty()) candidates.push_back({search_.symfs + path, nullptr, true});
  const bool is_trusted = view == nullptr || view->is_trusted();
  if (is_trusted)
    candidates.push_back({path});
  else if (std::string normal = normal_path(path); normal.starts_with(std::string(kDebugStore) + "/"))
    candidates.push_back({std::move(normal)});  // This machine's debug files serve its containers too.
  if (!is_trusted || (view != nullptr && view->has_own_root())) candidates.push_back({path, view});
}

FileFinder::Candidates FileFinder::places_of_binary(const std::string& path, const ProcessView* view) const {
  Candidates candidates;
  if (!path.starts_with('/')) return candidates;
  add_paths(path, view, candidates);
  if (!search_.symfs.empty())
    candidates.insert(candidates.begin() + 1,
                      {search_.symfs + "/" + std::string(base_name(path)), nullptr, true});
  return candidates;
}

void FileFinder::add_cached(const std::string& build_id, std::string_view name,
                            Candidates& candidates) const {
  for (std::string& path : cached(build_id, name)) candidates.push_back({std::move(path)});
}

std::vector<std::string> FileFinder::cached(const std::string& build_id, std::string_view name) const {
  std::vector<std::string> paths;
  if (!is_usable_build_id(build_id)) return paths;
  for (const std::string& folder :
       {search_.symfs, search_.symfs.empty() ? "" : search_.symfs + "/.debug", perf_cache_})
    if (!folder.empty()) paths.push_back(folder + build_id_path(build_id).append(name));
  return paths;
}

Result<std::unique_ptr<ElfFile>> FileFinder::binary(const FileIdentity& wanted, const ProcessView* view,
                                                    int opened, u64 mapped_at) const {
  const bool has_id = !wanted.build_id.empty();
  std::optional<Error> failure;
  const auto consider = [&](int fd, const FileVersion& version, const std::string& path,
                            const FileIdentity& identity) {
    auto elf = open_if_same(fd, version, path, identity, mapped_at);
    if (!elf && !failure) failure = elf.error();
    return elf ? std::move(*elf) : nullptr;
  };

  if (wanted.path == "[vdso]") {
    auto vdso = own_vdso();
    if (vdso && (has_id ? same_build_id((*vdso)->build_id(), wanted.build_id) : search_.live)) return vdso;
    failure = Error{"the recorded vDSO is not this kernel's"};
  }
  if (opened >= 0)
    if (auto elf = consider(opened, FileVersion::of(opened), wanted.path, wanted)) return elf;

  Candidates candidates = places_of_binary(wanted.path, view);
  for (const Candidate& candidate : candidates) {
    if (!has_id && !search_.symfs.empty() && !candidate.is_under_symfs) {
      if (!failure)
        failure = Error{wanted.path +
                        " was not found under --symfs, and has no build id by which to trust another copy"};
      break;
    }
    const auto [fd, version] = open(candidate);
    if (!fd && errno == ETIMEDOUT && !failure)
      failure = Error{wanted.path + " lies on a mount that does not answer"};
    if (!fd && errno == EACCES && !failure) failure = system_error("cannot open " + wanted.path, EACCES);
    if (!fd) continue;
    // The user vouches for the copies under --symfs, and they have other inodes.
    const FileIdentity identity =
        candidate.is_under_symfs ? FileIdentity{wanted.path, wanted.build_id} : wanted;
    if (auto elf = consider(fd.get(), version, candidate.path, identity)) return elf;
  }

  candidates.clear();
  for (const std::string_view name : {"/elf", "/vdso", ""}) add_cached(wanted.build_id, name, candidates);
  add_downloaded(debuginfod::Kind::executable, wanted.build_id, candidates);
  if (auto elf = first_with_build_id(candidates, wanted.build_id)) return elf;
  // The walking of a running process's stacks cannot wait for a download.
  auto fetched = download(debuginfod::Kind::executable, search_.live ? "" : wanted.build_id, wanted.path);
  if (fetched && *fetched) return fetched;
  Error error = failure.value_or(Error{wanted.path + " was not found"});
  if (!fetched) error.message += " (" + fetched.error().message + ")";
  return error;
}

std::pair<std::unique_ptr<ElfFile>, FileVersion> FileFinder::archive_member(const MappingEvent& mapping,
                                                                            const ProcessView* view) const {
  const auto member_of = [&](int fd, const FileVersion& version,
                             bool is_vouched_for) -> std::unique_ptr<ElfFile> {
    const u64 inode = mapping.file.inode;
    if (!is_vouched_for && inode != 0 && version.inode != inode) return nullptr;
    if (search_.live && mapping.time != 0 && was_rewritten(version, wall_time_at(mapping.time)))
      return nullptr;
    const std::optional<u64> start = find_archive_member(fd, mapping.file_offset);
    if (!start) return nullptr;
    auto member = ElfFile::open(fd, mapping.file.path, *start);
    return member ? std::move(*member) : nullptr;
  };
  if (mapping.opened) {
    const FileVersion version = FileVersion::of(mapping.opened->get());
    return {member_of(mapping.opened->get(), version, false), version};
  }
  for (const Candidate& candidate : places_of_binary(mapping.file.path, view)) {
    if (!search_.symfs.empty() && !candidate.is_under_symfs) break;
    const auto [fd, version] = open(candidate);
    if (auto member = fd ? member_of(fd.get(), version, candidate.is_under_symfs) : nullptr)
      return {std::move(member), version};
  }
  return {};
}

void FileFinder::open_named_file(const std::string& path, const std::string& binary_path,
                                 const ProcessView* view, const Binary::TakeFile& take) const {
  const std::string whole = path.starts_with('/') ? path : folder_of(binary_path) + path;
  Candidates candidates = places_of_binary(whole, view);
  add_paths(kDebugStore + whole, view, candidates);
  for (const Candidate& candidate : candidates)
    if (auto file = elf_at(candidate); file && take(std::move(file))) return;
}

Result<std::unique_ptr<ElfFile>> FileFinder::download(debuginfod::Kind kind, const std::string& build_id,
                                                      std::string_view path) const {
  if (!is_usable_build_id(build_id)) return std::unique_ptr<ElfFile>();
  RW_ASSIGN(const std::string fetched, debuginfod::fetch(kind, build_id, base_name(path)));
  return fetched.empty() ? nullptr : first_with_build_id({Candidate{fetched}}, build_id);
}

void FileFinder::add_downloaded(debuginfod::Kind kind, const std::string& build_id, Candidates& candidates) {
  if (!is_usable_build_id(build_id)) return;
  if (std::string path = debuginfod::cached(kind, build_id); !path.empty())
    candidates.push_back({std::move(path)});
}

std::unique_ptr<ElfFile> FileFinder::kernel_image(const std::string& build_id) const {
  Candidates candidates = debug_files_by_id(build_id, nullptr);
  add_cached(build_id, "/elf", candidates);
  if (!search_.symfs.empty()) candidates.push_back({search_.symfs + "/vmlinux"});
  if (auto image = first_with_build_id(candidates, build_id)) return image;
  auto fetched = download(debuginfod::Kind::debuginfo, build_id, "vmlinux");
  return fetched ? std::move(*fetched) : nullptr;
}

FileFinder::Candidates FileFinder::debug_files_by_id(const std::string& build_id,
                                                     const ProcessView* view) const {
  Candidates candidates;
  if (!is_usable_build_id(build_id)) return candidates;
  add_paths(kDebugStore + build_id_path(build_id) + ".debug", view, candidates);
  for (const std::string_view name : {"/debug", ".debug"}) add_cached(build_id, name, candidates);
  add_downloaded(debuginfod::Kind::debuginfo, build_id, candidates);
  return candidates;
}

std::unique_ptr<ElfFile> FileFinder::by_debug_link(const ElfFile& elf, const std::string& path,
                                                   const ProcessView* view) const {
  ElfReader link(elf, elf.section(".gnu_debuglink").bytes);
  const std::string name(link.c_string());
  link.skip(-link.position() % 4);
  const u32 crc = link.read<u32>();
  if (!link.ok()) return nullptr;
  const std::string folder = folder_of(path);
  Candidates candidates;
  for (const std::string& place : {folder, folder + ".debug/", kDebugStore + folder})
    add_paths(place + name, view, candidates);
  for (const Candidate& candidate : candidates) {
    auto debug = elf_at(candidate);
    if (!debug ||
        (debug->find_section(".debug_info") == nullptr && debug->find_section(".symtab") == nullptr))
      continue;
    // A build id spares reading the whole file.
    if (!elf.build_id().empty() && !debug->build_id().empty()
            ? debug->build_id() == elf.build_id()
            : debug->image().size() <= kLargestCheckedDebugFile && debug_link_crc(debug->image()) == crc)
      return debug;
  }
  return nullptr;
}

std::unique_ptr<ElfFile> FileFinder::debug_file(const ElfFile& elf, const std::string& path,
                                                const ProcessView* view) const {
  if (auto debug = first_with_build_id(debug_files_by_id(elf.build_id(), view), elf.build_id())) return debug;
  return by_debug_link(elf, path, view);
}

std::string shared_dwarf_id(const ElfFile& elf) {
  ByteReader link(elf.section(".gnu_debugaltlink").bytes);
  link.c_string();
  return link.ok() ? to_hex(link.rest()) : "";
}

std::unique_ptr<ElfFile> FileFinder::shared_dwarf_file(const ElfFile& elf, const ProcessView* view) const {
  ByteReader link(elf.section(".gnu_debugaltlink").bytes);
  const std::string name(link.c_string());
  if (!link.ok()) return nullptr;
  const std::string id = shared_dwarf_id(elf);
  Candidates candidates = debug_files_by_id(id, view);
  if (name.starts_with('/')) {
    add_paths(name, view, candidates);
  } else {
    // The name is relative to where the debug file really is, not to its link under .build-id.
    const bool may_stall = search_.live && RemoteMounts::own()->device_under(elf.path()) != 0;
    for (const std::string& path : {elf.path(), may_stall ? elf.path() : real_path(elf.path())})
      add_paths(folder_of(path) + name, view, candidates);
  }
  return first_with_build_id(candidates, id);
}

}  // namespace rootward
