#include "binary/file_finder.h"

#include <elf.h>
#include <libdeflate.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "base/text.h"
#include "binary/elf_reader.h"
#include "binary/mapped_file.h"

namespace rootward {
namespace {

std::unique_ptr<ElfFile> try_elf(const std::string& path) {
  const UniqueFd fd = open_regular_file(path);
  if (!fd) return nullptr;
  auto elf = ElfFile::open(fd.get(), path);
  return elf ? std::move(*elf) : nullptr;
}

std::unique_ptr<ElfFile> first_with_build_id(const std::vector<std::string>& paths, const std::string& id) {
  for (const std::string& path : paths)
    if (auto elf = try_elf(path); elf && same_build_id(elf->build_id(), id)) return elf;
  return nullptr;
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

Result<std::unique_ptr<ElfFile>> open_if_same(int fd, const std::string& path, const FileIdentity& wanted) {
  RW_ASSIGN(auto elf, ElfFile::open(fd, path));
  if (!wanted.build_id.empty()) {
    if (same_build_id(elf->build_id(), wanted.build_id)) return elf;
    return Error{wanted.path + " is not the build that was recorded"};
  }
  // Devices are not compared: on overlayfs and btrfs, stat() and the mapping disagree about them.
  struct stat status;
  if (wanted.inode == 0 || (::fstat(fd, &status) == 0 && status.st_ino == wanted.inode)) return elf;
  return Error{wanted.path + " is not the file that was recorded"};
}

}  // namespace

bool same_build_id(std::string_view left, std::string_view right) {
  constexpr std::size_t kKernelDigits = 40;
  if (left.size() > right.size()) std::swap(left, right);
  return !left.empty() && right.starts_with(left) &&
         (left.size() == kKernelDigits ||
          right.find_first_not_of('0', left.size()) == std::string_view::npos);
}

FileFinder::FileFinder(BinarySearch search) : search_(std::move(search)), debuginfod_(search_.live) {
  if (const char* folder = std::getenv("PERF_BUILDID_DIR"))
    perf_cache_ = folder;
  else if (const char* home = std::getenv("HOME"))
    perf_cache_ = std::string(home) + "/.debug";
}

std::vector<std::string> FileFinder::roots(i32 pid) const {
  std::vector<std::string> roots;
  if (!search_.symfs.empty()) roots.push_back(search_.symfs);
  roots.emplace_back();
  if (search_.live && pid > 0) roots.push_back("/proc/" + std::to_string(pid) + "/root");
  return roots;
}

std::vector<std::string> FileFinder::cached(const std::string& build_id, std::string_view name) const {
  std::vector<std::string> paths;
  if (!is_usable_build_id(build_id)) return paths;
  for (const std::string& folder :
       {search_.symfs, search_.symfs.empty() ? "" : search_.symfs + "/.debug", perf_cache_})
    if (!folder.empty()) paths.push_back(folder + build_id_path(build_id).append(name));
  return paths;
}

Result<std::unique_ptr<ElfFile>> FileFinder::binary(const FileIdentity& wanted, i32 pid, int opened) const {
  const bool has_id = !wanted.build_id.empty();
  std::optional<Error> failure;
  const auto consider = [&](int fd, const std::string& path, const FileIdentity& identity) {
    auto elf = open_if_same(fd, path, identity);
    if (!elf && !failure) failure = elf.error();
    return elf ? std::move(*elf) : nullptr;
  };

  if (wanted.path == "[vdso]") {
    auto vdso = own_vdso();
    if (vdso && (has_id ? same_build_id((*vdso)->build_id(), wanted.build_id) : search_.live)) return vdso;
    failure = Error{"the recorded vDSO is not this kernel's"};
  }
  if (opened >= 0)
    if (auto elf = consider(opened, wanted.path, wanted)) return elf;

  for (const std::string& root : wanted.path.starts_with('/') ? roots(pid) : std::vector<std::string>{}) {
    // The user vouches for the copies under --symfs, and they have other inodes.
    const bool is_symfs = !search_.symfs.empty() && root == search_.symfs;
    if (!has_id && !search_.symfs.empty() && !is_symfs) break;
    const FileIdentity identity = is_symfs ? FileIdentity{wanted.path, wanted.build_id} : wanted;
    std::vector<std::string> paths = {root + wanted.path};
    if (is_symfs) paths.push_back(root + "/" + std::string(base_name(wanted.path)));
    for (const std::string& path : paths) {
      const UniqueFd fd = open_regular_file(path);
      if (!fd && errno == EACCES && !failure) failure = system_error("cannot open " + wanted.path, EACCES);
      if (!fd) continue;
      if (auto elf = consider(fd.get(), path, identity)) return elf;
    }
  }

  for (const std::string_view name : {"/elf", "/vdso", ""})
    if (auto elf = first_with_build_id(cached(wanted.build_id, name), wanted.build_id)) return elf;
  auto fetched = download(Debuginfod::Kind::executable, wanted.build_id);
  if (fetched && *fetched) return fetched;
  Error error = failure.value_or(Error{wanted.path + " was not found"});
  if (!fetched) error.message += " (" + fetched.error().message + ")";
  return error;
}

Result<std::unique_ptr<ElfFile>> FileFinder::download(Debuginfod::Kind kind,
                                                      const std::string& build_id) const {
  if (!is_usable_build_id(build_id)) return std::unique_ptr<ElfFile>();
  const Debuginfod::Answer answer = debuginfod_.fetch(kind, build_id);
  if (!answer.trouble.empty()) return Error{answer.trouble};
  return first_with_build_id({answer.path}, build_id);
}

std::unique_ptr<ElfFile> FileFinder::kernel_image(const std::string& build_id) const {
  std::vector<std::string> paths = debug_files_by_id(build_id, 0);
  for (std::string& path : cached(build_id, "/elf")) paths.push_back(std::move(path));
  if (!search_.symfs.empty()) paths.push_back(search_.symfs + "/vmlinux");
  if (auto image = first_with_build_id(paths, build_id)) return image;
  auto fetched = download(Debuginfod::Kind::debuginfo, build_id);
  return fetched ? std::move(*fetched) : nullptr;
}

std::vector<std::string> FileFinder::debug_files_by_id(const std::string& build_id, i32 pid) const {
  std::vector<std::string> paths;
  if (!is_usable_build_id(build_id)) return paths;
  for (const std::string& root : roots(pid))
    paths.push_back(root + "/usr/lib/debug" + build_id_path(build_id) + ".debug");
  for (const std::string_view name : {"/debug", ".debug"})
    for (std::string& path : cached(build_id, name)) paths.push_back(std::move(path));
  return paths;
}

std::unique_ptr<ElfFile> FileFinder::by_debug_link(const ElfFile& elf, const std::string& path,
                                                   i32 pid) const {
  ElfReader link(elf, elf.section(".gnu_debuglink").bytes);
  const std::string name(link.c_string());
  link.skip(-link.position() % 4);
  const u32 crc = link.read<u32>();
  if (!link.ok()) return nullptr;
  const std::string folder = folder_of(path);
  for (const std::string& root : roots(pid)) {
    for (const std::string& place : {folder, folder + ".debug/", "/usr/lib/debug" + folder}) {
      auto debug = try_elf((root + place).append(name));
      if (!debug ||
          (debug->find_section(".debug_info") == nullptr && debug->find_section(".symtab") == nullptr))
        continue;
      // A build id spares reading the whole file.
      if (!elf.build_id().empty() && !debug->build_id().empty() ? debug->build_id() == elf.build_id()
                                                                : debug_link_crc(debug->image()) == crc)
        return debug;
    }
  }
  return nullptr;
}

Result<std::unique_ptr<ElfFile>> FileFinder::debug_file(const ElfFile& elf, const std::string& path,
                                                        i32 pid) const {
  if (auto debug = first_with_build_id(debug_files_by_id(elf.build_id(), pid), elf.build_id())) return debug;
  if (auto debug = by_debug_link(elf, path, pid)) return debug;
  return download(Debuginfod::Kind::debuginfo, elf.build_id());
}

std::unique_ptr<ElfFile> FileFinder::shared_dwarf_file(const ElfFile& elf, i32 pid) const {
  ByteReader link(elf.section(".gnu_debugaltlink").bytes);
  const std::string name(link.c_string());
  if (!link.ok()) return nullptr;
  const std::string id = to_hex(link.rest());
  std::vector<std::string> paths = debug_files_by_id(id, pid);
  if (name.starts_with('/')) {
    for (const std::string& root : roots(pid)) paths.push_back(root + name);
  } else {
    // The name is relative to where the debug file really is, not to its link under .build-id.
    paths.push_back(folder_of(elf.path()) + name);
    paths.push_back(folder_of(real_path(elf.path())) + name);
  }
  if (auto shared = first_with_build_id(paths, id)) return shared;
  auto fetched = download(Debuginfod::Kind::debuginfo, id);
  return fetched ? std::move(*fetched) : nullptr;
}

}  // namespace rootward
