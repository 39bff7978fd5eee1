#include "binary/debuginfod.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <mutex>

#include "base/text.h"
#include "os/file.h"
#include "os/folder.h"

namespace rootward::debuginfod {
namespace {

constexpr const char* kCacheRemedy = "Set DEBUGINFOD_CACHE_PATH to a folder that you can write.";

Downloader* the_downloader = nullptr;

bool has_servers() {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  return servers != nullptr && !trim(servers).empty();
}

std::string cache_folder() {
  if (const char* folder = std::getenv("DEBUGINFOD_CACHE_PATH")) return folder;
  if (const char* folder = std::getenv("XDG_CACHE_HOME")) return std::string(folder) + "/debuginfod_client";
  const char* home = std::getenv("HOME");
  return std::string(home != nullptr ? home : "") + "/.cache/debuginfod_client";
}

std::string entry_name(Kind kind, const std::string& build_id) {
  return build_id + (kind == Kind::debuginfo ? "/debuginfo" : "/executable");
}

std::string cache_path(Kind kind, const std::string& build_id) {
  return cache_folder() + "/" + entry_name(kind, build_id);
}

std::optional<struct stat> status_of_entry(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

// The cache's settings are files in it that each hold a number of seconds.
bool is_older_than_setting(std::time_t time, const char* setting, u64 default_seconds) {
  const std::string text = read_file_or_empty(cache_folder() + "/" + setting);
  const std::time_t age = std::max<std::time_t>(std::time(nullptr) - time, 0);
  return static_cast<u64>(age) >= parse_unsigned(trim(text)).value_or(default_seconds);
}

void remove_unused_entries() {
  for (const std::string& build_id : names_in(cache_folder())) {
    if (build_id.find_first_not_of("0123456789abcdef") != std::string::npos) continue;
    const std::string folder = cache_folder() + "/" + build_id + "/";
    for (const std::string& name : names_in(folder)) {
      // This takes in the part of a download whose process was killed.
      if (!name.starts_with("debuginfo") && !name.starts_with("executable")) continue;
      const std::string path = folder + name;
      const auto status = status_of_entry(path);
      if (status && is_older_than_setting(status->st_atime, "max_unused_age_s", u64{7} * 86400)) {
        ::unlink(path.c_str());
        ::rmdir(folder.c_str());
      }
    }
  }
}

// A download, which enters the cache whole or not at all.
class PartialEntry {
 public:
  explicit PartialEntry(const std::string& path) : path_(path), temporary_(path + ".XXXXXX") {}
  PartialEntry(const PartialEntry&) = delete;
  PartialEntry& operator=(const PartialEntry&) = delete;

  ~PartialEntry() {
    if (file_) ::unlink(temporary_.c_str());
  }

  Result<int> create() {
    for (std::size_t end = 0; (end = path_.find('/', end + 1)) != std::string::npos;)
      ::mkdir(path_.substr(0, end).c_str(), 0700);
    file_.reset(::mkostemp(temporary_.data(), O_CLOEXEC));
    if (!file_) return system_error("cannot write to " + cache_folder(), errno, kCacheRemedy);
    return file_.get();
  }

  bool is_elf() const {
    std::string start(SELFMAG, '\0');
    return ::pread(file_.get(), start.data(), SELFMAG, 0) == SELFMAG && start == ELFMAG;
  }

  Result<> commit() {
    if (::rename(temporary_.c_str(), path_.c_str()) != 0)
      return system_error("cannot write " + path_, errno, kCacheRemedy);
    file_.reset();
    return {};
  }

 private:
  const std::string path_;
  std::string temporary_;
  UniqueFd file_;
};

}  // namespace

void allow_downloads(Downloader& downloader) {
  the_downloader = &downloader;
  remove_unused_entries();
}

bool are_downloads_allowed() { return the_downloader != nullptr; }

std::string cached(Kind kind, const std::string& build_id) {
  // An empty file stands for "not found".
  const std::string path = cache_path(kind, build_id);
  const auto status = has_servers() ? status_of_entry(path) : std::nullopt;
  return status && status->st_size > 0 ? path : "";
}

Result<std::string> fetch(Kind kind, const std::string& build_id, std::string_view name) {
  if (std::string path = cached(kind, build_id); !path.empty() || the_downloader == nullptr) return path;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const std::string path = cache_path(kind, build_id);
  if (const auto status = status_of_entry(path)) {
    if (status->st_size > 0) return path;
    if (!is_older_than_setting(status->st_mtime, "cache_miss_s", 600)) return std::string();
  }

  PartialEntry entry(path);
  RW_ASSIGN(const int fd, entry.create());
  const std::string what = std::string(kind == Kind::debuginfo ? "the debug file of " : "").append(name);
  const Result<bool> is_found = the_downloader->download("buildid/" + entry_name(kind, build_id), fd, what);
  if (!is_found) return Error{"debuginfod failed: " + is_found.error().message, is_found.error().remedy};
  // A network's login page would otherwise stay in the cache.
  if (*is_found && !entry.is_elf()) return Error{"debuginfod failed: its answer is not an ELF file"};
  RW_TRY(entry.commit());
  return *is_found ? path : std::string();
}

}  // namespace rootward::debuginfod
