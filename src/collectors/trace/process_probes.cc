#include "collectors/trace/process_probes.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <csignal>

#include "base/text.h"
#include "capture/processor.h"
#include "collectors/trace/return_sites.h"
#include "os/clock.h"
#include "process/live_process.h"

namespace rootward::trace {
namespace {

constexpr u64 kTimeForParentToStop = 1'000'000'000;
constexpr int kLookAtParentsEvery = 20;  // Milliseconds.
constexpr std::size_t kMostRemovals = 64;

}  // namespace

void ProcessProbes::FreeRing::operator()(ring_buffer* ring) const { ring_buffer__free(ring); }

ProcessProbes::~ProcessProbes() { remove_all(); }

void ProcessProbes::add_site(const TracedEvent& event, rw_origin cookie) {
  const bool at_return = cookie.phase == RW_EXIT;
  auto file = std::find_if(files_.begin(), files_.end(), [&](const File& known) {
    return known.path == event.place && known.at_return == at_return;
  });
  if (file == files_.end()) file = files_.insert(file, {event.place, at_return});
  file->sites.push_back({{event.offset, 0, event.semaphore_offset}, cookie});
  file->names[event.offset] = event.name;
}

// The kernel's return probe is left for functions that can leave by a jump, and only where it is safe.
// The choice is the same for every process, since any may install a seccomp filter in the middle of a call.
void ProcessProbes::prefer_return_instructions() {
  std::vector<File> added;
  for (File& file : files_) {
    if (!file.at_return) continue;
    std::vector<u64> entries;
    entries.reserve(file.names.size());
    for (const auto& [offset, name] : file.names) entries.push_back(offset);
    const std::map<u64, ReturnSites> returns = find_return_sites(file.path, entries);
    File& instructions = added.emplace_back(File{file.path});
    for (auto [site, cookie] : std::exchange(file.sites, {})) {
      const ReturnSites& found = returns.at(site.file_offset);
      if (!found.is_complete && !found.may_throw && !seccomp_breaks_return_probes()) {
        file.sites.emplace_back(site, cookie);
        continue;
      }
      if (!found.is_complete) incomplete_.push_back(file.names[site.file_offset]);
      cookie.phase = RW_BEFORE_RETURN;
      for (const u64 offset : found.offsets) instructions.sites.emplace_back(UprobeSite{offset}, cookie);
    }
  }
  files_.insert(files_.end(), added.begin(), added.end());
}

std::string ProcessProbes::note() const {
  if (incomplete_.empty()) return {};
  const std::size_t others = incomplete_.size() - 1;
  return "Some calls may be missing from " + incomplete_.front() +
         (others > 0 ? " and " + with_commas(others) + " more" : "") +
         ": those that end in a tail call. Only the kernel's return probe would see them, and that crashes a "
         "process " +
         (seccomp_breaks_return_probes() ? "under seccomp on this kernel" : "when an exception passes") +
         ". Use 'rootward calls', or uprobe for the entries.";
}

Result<> ProcessProbes::attach(i32 pid) {
  if (kHostArch == Arch::x86_64 && !std::exchange(has_chosen_sites_, true)) prefer_return_instructions();
  Probed probed{UniqueFd(pid > 0 ? static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)) : -1)};
  for (const File& file : files_) {
    std::vector<UprobeSite> sites;
    for (auto [site, cookie] : file.sites) {
      cookie.pid = std::max(pid, 0);
      site.cookie = std::bit_cast<u64>(cookie);
      sites.push_back(site);
    }
    RW_ASSIGN(std::vector<UniqueFd> links, attach_uprobes(program_, {file.path, pid, file.at_return}, sites));
    std::move(links.begin(), links.end(), std::back_inserter(probed.links));
  }
  probed_[pid] = std::move(probed);
  return {};
}

Result<> ProcessProbes::follow_children(int births) {
  const auto on_record = [](void* self, void* record, std::size_t /*size*/) {
    static_cast<ProcessProbes*>(self)->on_birth(load<rw_birth>(record));
    return 0;
  };
  births_.reset(ring_buffer__new(births, on_record, this, nullptr));
  stop_.reset(::eventfd(0, EFD_CLOEXEC));
  if (!births_ || !stop_) return system_error("cannot watch for new processes", errno);
  // A birth leaves the ring only once its process has been let go, so the ring tells who is still held.
  const auto let_all_go = [this] {
    is_guardian_ = true;
    for (int round = 0; round < 20; ++round, ::usleep(50'000)) ring_buffer__consume(births_.get());
    return 0;
  };
  RW_ASSIGN(guardian_, Guardian::start(let_all_go));
  thread_ = std::thread([this] { serve(); });
  return {};
}

void ProcessProbes::on_birth(const rw_birth& birth) {
  const auto pid = static_cast<i32>(birth.pid);
  if (pid <= 0) return;
  if (!is_guardian_ && !files_.empty() && !attach(pid) &&
      !process_status(std::to_string(pid), "VmSize").empty())
    ++failures_;
  if (birth.is_held == 0) return;
  if (const auto parent = parse_unsigned(process_status(std::to_string(pid), "PPid")))
    parents_[static_cast<i32>(*parent)] = monotonic_now() + kTimeForParentToStop;
  ::kill(pid, SIGCONT);
}

// su and unshare stop themselves when they see their child stop.
void ProcessProbes::resume_parents() {
  for (const auto& [parent, until] : parents_)
    if (probed_.contains(parent) && process_status(std::to_string(parent), "State").starts_with('T'))
      ::kill(parent, SIGCONT);
  std::erase_if(parents_, [now = monotonic_now()](const auto& parent) { return parent.second < now; });
}

void ProcessProbes::serve() {
  for (;;) {
    std::vector<pollfd> watched{{stop_.get(), POLLIN}, {ring_buffer__epoll_fd(births_.get()), POLLIN}};
    for (const auto& [pid, probed] : probed_) watched.push_back({probed.process.get(), POLLIN});
    ::poll(watched.data(), watched.size(), parents_.empty() ? -1 : kLookAtParentsEvery);
    if (watched.front().revents != 0) return;
    auto state = watched.begin() + 2;
    for (auto entry = probed_.begin(); entry != probed_.end(); ++state) {
      if (state->revents != 0) remove_in_background(std::move(entry->second.links));
      entry = state->revents != 0 ? probed_.erase(entry) : std::next(entry);
    }
    ring_buffer__consume(births_.get());
    resume_parents();
  }
}

// Closing a link waits tens of milliseconds for the kernel, which no held process should.
void ProcessProbes::remove_in_background(std::vector<UniqueFd> links) {
  if (removals_.size() >= kMostRemovals) removals_.front().wait();
  std::erase_if(removals_, [](const std::future<void>& removal) {
    return removal.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  removals_.push_back(
      std::async(std::launch::async, [closed = std::move(links)]() mutable { closed.clear(); }));
}

void ProcessProbes::remove_all() {
  if (thread_.joinable()) {
    ::eventfd_write(stop_.get(), 1);
    thread_.join();
  }
  files_.clear();
  if (births_) ring_buffer__consume(births_.get());
  if (guardian_) guardian_->dismiss();
  for (auto& [pid, probed] : std::exchange(probed_, {})) remove_in_background(std::move(probed.links));
  removals_.clear();
}

}  // namespace rootward::trace
