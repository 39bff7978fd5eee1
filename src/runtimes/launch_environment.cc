#include "runtimes/launch_environment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "base/text.h"
#include "binary/mapped_file.h"
#include "binary/process_view.h"

namespace rootward {

// Entries "PID USER", each ended by a zero. Only the pages that are written take memory.
struct LaunchEnvironment::Journal {
  std::atomic<std::size_t> size;
  char text[16 << 20];
};

LaunchEnvironment::LaunchEnvironment(const std::vector<std::string>& command, bool uses_bpf,
                                     const RuntimeList& runtimes) {
  for (const RuntimeType* type : runtimes)
    if (auto request =
            type->launch_request != nullptr ? type->launch_request(command, uses_bpf) : std::nullopt)
      requests_.push_back(std::move(*request));

  void* const shared = ::mmap(nullptr, sizeof(Journal), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (shared != MAP_FAILED) journal_ = static_cast<Journal*>(shared);
}

std::vector<std::pair<std::string, std::string>> LaunchEnvironment::variables() const {
  std::vector<std::pair<std::string, std::string>> variables;
  variables.reserve(requests_.size());
  for (const LaunchRequest& request : requests_) variables.emplace_back(request.variable, request.value);
  return variables;
}

void LaunchEnvironment::write_down(std::string_view entry) {
  if (journal_ == nullptr || entry.size() >= sizeof journal_->text - journal_->size) return;
  entry.copy(journal_->text + journal_->size, entry.size());
  journal_->size += entry.size() + 1;
}

void LaunchEnvironment::on_mapping(const MappingEvent& mapping) {
  bool may_write_map = is_anonymous(mapping.file.path);
  for (LaunchRequest& request : requests_) {
    if (!request.is_read_by(base_name(mapping.file.path))) continue;
    may_write_map = true;
    if (!request.note.empty()) note_ += (note_.empty() ? "" : " ") + std::exchange(request.note, {});
  }
  if (!may_write_map || compilers_.contains(mapping.pid)) return;
  const u32 user = compilers_[mapping.pid] = view_of(mapping)->user();
  write_down(fmt::format("{} {}", mapping.pid, user));
}

// The process can replace the file at any time, so no link is followed, and only a file of its own user goes.
void LaunchEnvironment::remove_map(i32 pid, u32 owner) const {
  const std::string path = fmt::format("/tmp/perf-{}.map", pid);
  const UniqueFd file = open_regular_file(path, O_NOFOLLOW);
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || status.st_uid != owner) return;
  std::string start(256, '\0');
  start.resize(std::max<ssize_t>(0, ::read(file.get(), start.data(), start.size())));
  for (const LaunchRequest& request : requests_)
    if (start.find(request.map_signature) != std::string::npos) ::unlink(path.c_str());
}

void LaunchEnvironment::tidy_up() const {
  if (requests_.empty()) return;
  std::map<i32, u32> compilers = compilers_;
  if (journal_ != nullptr)
    for (std::string_view entry : split({journal_->text, journal_->size}, '\0'))
      if (const auto pid = parse_unsigned(take_word(entry)))
        compilers.emplace(*pid, parse_unsigned(take_word(entry)).value_or(0));
  for (const auto& [pid, user] : compilers) remove_map(pid, user);
}

LaunchEnvironment::~LaunchEnvironment() {
  tidy_up();
  if (journal_ != nullptr) ::munmap(journal_, sizeof(Journal));
}

}  // namespace rootward
