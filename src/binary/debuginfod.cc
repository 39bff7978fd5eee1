#include "binary/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "base/text.h"
#include "os/file.h"

namespace rootward {
namespace {

std::string debuginfod_cache_folder() {
  if (const char* folder = std::getenv("DEBUGINFOD_CACHE_PATH")) return folder;
  if (const char* folder = std::getenv("XDG_CACHE_HOME")) return std::string(folder) + "/debuginfod_client";
  const char* home = std::getenv("HOME");
  return std::string(home != nullptr ? home : "") + "/.cache/debuginfod_client";
}

class DebuginfodClient {
 public:
  explicit DebuginfodClient(const std::atomic<bool>& stopping) {
    if (library_ == nullptr) return;
    client_ = function<decltype(debuginfod_begin)>("debuginfod_begin")();
    if (client_ == nullptr) return;
    cancelled_ = &stopping;
    function<decltype(debuginfod_set_progressfn)>("debuginfod_set_progressfn")(
        client_, [](debuginfod_client*, long, long) { return *cancelled_ ? 1 : 0; });
  }
  DebuginfodClient(const DebuginfodClient&) = delete;
  ~DebuginfodClient() {
    if (client_ != nullptr) function<decltype(debuginfod_end)>("debuginfod_end")(client_);
  }

  Debuginfod::Answer find(Debuginfod::Kind kind, const std::string& build_id) {
    if (client_ == nullptr) return {"", "DEBUGINFOD_URLS is set, but libdebuginfod.so.1 is not installed"};
    // Each further request would wait as long again.
    if (!unreachable_.empty()) return {"", unreachable_};
    const auto call = function<decltype(debuginfod_find_debuginfo)>(
        kind == Debuginfod::Kind::debuginfo ? "debuginfod_find_debuginfo" : "debuginfod_find_executable");
    char* path = nullptr;
    const int result = call(client_, as_bytes(build_id).data(), 0, &path);
    if (result == -ENOENT) return {};
    if (result < 0) {
      const std::string trouble = system_error("debuginfod failed", -result).message;
      if (result == -ETIME || result == -EHOSTUNREACH || result == -ECONNREFUSED) unreachable_ = trouble;
      return {"", trouble};
    }
    const UniqueFd file(result);
    const std::unique_ptr<char, void (*)(void*)> owned(path, std::free);
    return {path, ""};
  }

 private:
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(::dlsym(library_, name));
  }

  static inline thread_local const std::atomic<bool>* cancelled_ = nullptr;
  void* library_ = ::dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
  debuginfod_client* client_ = nullptr;
  std::string unreachable_;
};

}  // namespace

Debuginfod::Debuginfod(bool hurried) : hurried_(hurried) {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  enabled_ = servers != nullptr && !trim(servers).empty();
  if (enabled_) cache_ = debuginfod_cache_folder();
}

Debuginfod::~Debuginfod() {
  if (!worker_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  worker_.join();
}

Debuginfod::Answer Debuginfod::fetch(Kind kind, const std::string& build_id) {
  if (!enabled_) return {};
  // A file in the cache need not queue behind downloads. An empty one stands for "not found".
  const std::string cached =
      cache_ + "/" + build_id + (kind == Kind::debuginfo ? "/debuginfo" : "/executable");
  struct stat status;
  if (::stat(cached.c_str(), &status) == 0 && status.st_size > 0) return {cached, ""};

  std::unique_lock lock(mutex_);
  if (!worker_.joinable()) worker_ = std::thread([this] { serve(); });
  requests_.push_back({kind, build_id});
  changed_.notify_all();
  const std::size_t number = requests_.size();
  const auto is_answered = [&] { return answered_ >= number; };
  if (hurried_) {
    const auto start = std::chrono::steady_clock::now();
    changed_.wait_for(lock, patience_, is_answered);
    patience_ -= std::chrono::steady_clock::now() - start;
  } else {
    changed_.wait(lock, is_answered);
  }
  if (is_answered()) return requests_[number - 1].answer;
  return {"", "a recording does not wait for debuginfod; the next one uses what has arrived by then"};
}

void Debuginfod::serve() {
  DebuginfodClient client(stopping_);
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || answered_ < requests_.size(); });
    if (stopping_) return;
    Request& request = requests_[answered_];
    lock.unlock();
    Answer answer = client.find(request.kind, request.build_id);
    lock.lock();
    request.answer = std::move(answer);
    ++answered_;
    changed_.notify_all();
  }
}

}  // namespace rootward
