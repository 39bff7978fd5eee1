#include "cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"

namespace rootward {
namespace {

void overwrite_line(const std::string& text) {
  // Wrapping is off meanwhile, so that a narrow terminal does not scroll.
  [[maybe_unused]] const int failure = write_all(STDERR_FILENO, "\r\033[K\033[?7l" + text + "\033[?7h");
}

}  // namespace

Progress::Progress(std::string name, std::string activity)
    : name_(std::move(name)),
      activity_(std::move(activity)),
      next_(std::chrono::steady_clock::now() + std::chrono::milliseconds(500)),
      is_terminal_(::isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (is_shown_) overwrite_line("");
}

void Progress::update(u64 done, u64 total) {
  if (!is_terminal_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) return;
  next_ = now + std::chrono::milliseconds(100);
  is_shown_ = true;
  const std::string amount =
      total == 0 ? format_size(done) : fmt::format("{}% of {}", 100 * done / total, format_size(total));
  overwrite_line(fmt::format("rootward: {} {}: {}", activity_, printable(name_), amount));
}

}  // namespace rootward
