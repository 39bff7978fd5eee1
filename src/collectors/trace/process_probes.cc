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
}

Result<> ProcessProbes::attach(i32 pid) {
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
