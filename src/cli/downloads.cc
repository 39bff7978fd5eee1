#include "cli/downloads.h"

#include <csignal>

#include "base/text.h"
#include "binary/debuginfod.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "os/clock.h"

namespace rootward {
namespace {

class DownloadPrinter final : public debuginfod::Listener {
 public:
  void on_start(const std::string& what) override {
    what_ = what;
    print_message("asking debuginfod for " + what);
    progress_.emplace(what, "fetching");
  }

  bool on_progress(u64 done, u64 total) override {
    progress_->update(done, total);
    return !is_interrupted();
  }

  void on_end(u64 size) override {
    progress_.reset();
    if (size > 0) print_message("fetched " + what_ + " (" + format_size(size) + ")");
  }

  bool is_wanted = false;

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

  std::string what_;
  std::optional<Progress> progress_;
  std::optional<u64> pending_since_;
};

DownloadPrinter& download_printer() {
  static DownloadPrinter printer;
  return printer;
}

}  // namespace

void declare_debuginfod(Arguments& arguments) {
  arguments.flag("--debuginfod", download_printer().is_wanted,
                 "Fetch missing debug files from the servers in DEBUGINFOD_URLS");
}

Result<> allow_downloads_if_asked() {
  return download_printer().is_wanted ? debuginfod::allow_downloads(download_printer()) : Result<>{};
}

}  // namespace rootward
