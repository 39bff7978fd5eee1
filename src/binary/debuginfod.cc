#include "binary/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <mutex>

#include "base/text.h"
#include "os/file.h"

namespace rootward::debuginfod {
namespace {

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

std::string cache_path(Kind kind, const std::string& build_id) {
  return cache_folder() + "/" + build_id + (kind == Kind::debuginfo ? "/debuginfo" : "/executable");
}

u64 size_of_file(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_size : 0;
}

struct Client {
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(::dlsym(library, name));
  }

  void* library = nullptr;  // It brings in curl and TLS, so it is loaded only when it is wanted.
  debuginfod_client* handle = nullptr;
  Listener* listener = nullptr;
  std::mutex mutex;
  std::optional<Error> lasting_failure;  // No request is made after one.
};

Client& the_client() {
  static Client client;
  return client;
}

int report_progress(debuginfod_client* /*handle*/, long done, long total) {
  Client& client = the_client();
  if (client.listener->on_progress(std::max(done, 0L), std::max(total, 0L))) return 0;
  client.lasting_failure = Error{"the download was interrupted"};
  return 1;
}

}  // namespace

Result<> allow_downloads(Listener& listener) {
  if (!has_servers())
    return usage_error(
        "--debuginfod needs DEBUGINFOD_URLS, which is not set",
        "Set it to your distribution's server. sudo passes it on with --preserve-env=DEBUGINFOD_URLS.");
  Client& client = the_client();
  client.library = ::dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
  if (client.library == nullptr)
    return Error{"--debuginfod needs libdebuginfod.so.1", "Install it; Debian's package is libdebuginfod1."};
  client.handle = client.function<decltype(debuginfod_begin)>("debuginfod_begin")();
  if (client.handle == nullptr) return Error{"libdebuginfod could not start", "Leave out --debuginfod."};
  client.function<decltype(debuginfod_set_progressfn)>("debuginfod_set_progressfn")(client.handle,
                                                                                    report_progress);
  client.listener = &listener;
  return {};
}

bool are_downloads_allowed() { return the_client().listener != nullptr; }

std::string cached(Kind kind, const std::string& build_id) {
  // An empty file stands for "not found".
  const std::string path = cache_path(kind, build_id);
  return has_servers() && size_of_file(path) > 0 ? path : "";
}

Result<std::string> fetch(Kind kind, const std::string& build_id, std::string_view name) {
  Client& client = the_client();
  if (std::string path = cached(kind, build_id); !path.empty() || client.listener == nullptr) return path;
  const std::lock_guard lock(client.mutex);
  if (client.lasting_failure) return *client.lasting_failure;

  const bool wants_debug_file = kind == Kind::debuginfo;
  client.listener->on_start(std::string(wants_debug_file ? "the debug file of " : "").append(name));
  const auto find = client.function<decltype(debuginfod_find_debuginfo)>(
      wants_debug_file ? "debuginfod_find_debuginfo" : "debuginfod_find_executable");
  char* path = nullptr;
  const int result = find(client.handle, as_bytes(build_id).data(), 0, &path);
  const UniqueFd file(result);
  const std::unique_ptr<char, void (*)(void*)> owned(path, std::free);
  client.listener->on_end(file ? size_of_file(path) : 0);
  if (file) return std::string(path);

  if (client.lasting_failure) {
    // The library would remember an interrupted download as a file that no server has.
    if (cached(kind, build_id).empty()) ::unlink(cache_path(kind, build_id).c_str());
    return *client.lasting_failure;
  }
  if (result == -ENOENT) return std::string();
  const Error failure = system_error("debuginfod failed", -result);
  // Each further request would wait as long again.
  if (result == -ETIME || result == -EHOSTUNREACH || result == -ECONNREFUSED)
    client.lasting_failure = failure;
  return failure;
}

}  // namespace rootward::debuginfod
