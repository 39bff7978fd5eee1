#include "cli/downloads.h"

#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "binary/debuginfod.h"
#include "cli/bundled.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "net/debuginfod_servers.h"
#include "os/clock.h"

namespace rootward {
namespace {

class DownloadPrinter final : public debuginfod::Downloader {
 public:
  explicit DownloadPrinter(DebuginfodServers servers) : servers_(std::move(servers)) {}

  Result<bool> download(const std::string& resource, int fd, const std::string& what) override {
    if (const std::optional<Error> failure = servers_.lasting_failure()) return *failure;
    print_message("asking debuginfod for " + what);
    std::optional<Progress> progress(std::in_place, what, "fetching");
    Result<bool> is_found = servers_.download(resource, fd, [&](u64 done, u64 total) {
      progress->update(done, total);
      return !is_interrupted();
    });
    progress.reset();
    if (is_found && *is_found)
      print_message("fetched " + what + " (" + format_size(::lseek(fd, 0, SEEK_CUR)) + ")");
    return is_found;
  }

 private:
  // A recorder blocks these signals, and takes them at once only while it records. One that stays
  // pending came after the end, from a user who will not wait for the downloads.
  bool is_interrupted() {
    constexpr u64 kTimeToTakeSignal = 300'000'000;
    sigset_t pending;
    ::sigpending(&pending);
    if (sigismember(&pending, SIGINT) != 1 && sigismember(&pending, SIGTERM) != 1)
      pending_since_.reset();
    else if (!pending_since_)
      pending_since_ = monotonic_now();
    return pending_since_ && monotonic_now() - *pending_since_ > kTimeToTakeSignal;
  }

  DebuginfodServers servers_;
  std::optional<u64> pending_since_;
};

bool wants_debuginfod = false;

}  // namespace

void declare_debuginfod(Arguments& arguments) {
  arguments.flag("--debuginfod", wants_debuginfod,
                 "Fetch missing debug files from the servers in DEBUGINFOD_URLS");
}

Result<> allow_downloads_if_asked() {
  if (!wants_debuginfod) return {};
  RW_ASSIGN(DebuginfodServers servers, DebuginfodServers::from_environment());
  http::prepare(fallback_certificates());
  static DownloadPrinter printer(std::move(servers));
  debuginfod::allow_downloads(printer);
  return {};
}

}  // namespace rootward
