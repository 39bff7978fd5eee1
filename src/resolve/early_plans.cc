#include "resolve/early_plans.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process/live_process.h"
#include "resolve/launched_files.h"

namespace rootward {
namespace {

constexpr std::size_t kMostQueuedMappings = 1024;

auto file_key(const FileIdentity& file) {
  return std::tuple(file.path, file.build_id, file.device, file.inode);
}

std::optional<rw_program> program_at(const std::string& path) {
  // The program may lie on a remote mount, whose server is not to be asked.
  struct statx status {};
  if (::statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_INO | STATX_SIZE, &status) != 0)
    return std::nullopt;
  return rw_program{status.stx_ino, status.stx_size};
}

// The image's plan, if it does not depend on where the file is mapped.
std::optional<rw_plan> plan_for_any_process(RuntimeImage& image) {
  constexpr u64 kSomeBias = 1 << 20;
  const std::optional<rw_plan> plan = image.plan(0);
  const std::optional<rw_plan> moved = image.plan(kSomeBias);
  return plan && moved && std::ranges::equal(plan->words, moved->words) ? plan : std::nullopt;
}

}  // namespace

EarlyPlans::EarlyPlans(ProcessControl& control, RuntimeList runtimes)
    : control_(control), runtimes_(std::move(runtimes)), thread_([this] { work(); }) {}

EarlyPlans::~EarlyPlans() {
  {
    const std::lock_guard lock(queueing_);
    is_stopping_ = true;
  }
  has_news_.notify_one();
  thread_.join();
}

EarlyPlans::Planned EarlyPlans::keep_planned(std::shared_ptr<Binary> binary, const RuntimeList& runtimes) {
  if (binary->elf() == nullptr || binary->elf()->arch() != kHostArch) return {};
  std::vector<std::unique_ptr<RuntimeImage>> images = recognise_runtimes(runtimes, *binary);
  std::erase_if(images, [](const auto& image) { return !image->plan(0); });
  if (images.empty()) return {};
  return {std::move(binary), std::move(images)};
}

void EarlyPlans::prepare_launch(const std::vector<std::string>& command) {
  const std::lock_guard lock(examining_);
  for (LaunchedProgram& launched : programs_of_command(command)) {
    const std::optional<rw_program> program = program_at(launched.executable);
    launched.libraries.push_back(launched.executable);
    for (const std::string& path : launched.libraries) {
      const Result<std::shared_ptr<Binary>> binary = open_binary(path);
      if (!program || !binary) continue;
      const Planned planned = keep_planned(*binary, runtimes_);
      for (const std::unique_ptr<RuntimeImage>& image : planned.images)
        if (const std::optional<rw_plan> plan = plan_for_any_process(*image))
          control_.add_program_plan(*program, *plan);
    }
  }
}

void EarlyPlans::on_mapping(const MappingEvent& mapping) {
  if (!mapping.file.path.starts_with('/') || is_anonymous(mapping.file.path)) return;
  if (mapping.time == 0) return examine(mapping);
  {
    const std::lock_guard lock(queueing_);
    if (without_plans_.contains(file_key(mapping.file))) return;
    // By now the walking thread is likely to have seen the oldest.
    if (queue_.size() == kMostQueuedMappings) queue_.pop_front();
    queue_.push_back(mapping);
    queue_.back().opened.reset();
  }
  has_news_.notify_one();
}

void EarlyPlans::work() {
  // It races the program, and a file that it knows takes it microseconds.
  ::setpriority(PRIO_PROCESS, ::gettid(), -15);
  for (;;) {
    std::unique_lock lock(queueing_);
    has_news_.wait(lock, [this] { return is_stopping_ || !queue_.empty(); });
    if (is_stopping_) return;
    MappingEvent mapping = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    examine(std::move(mapping));
  }
}

void EarlyPlans::examine(MappingEvent mapping) {
  const std::lock_guard lock(examining_);
  const auto key = file_key(mapping.file);
  auto known = files_.find(key);
  if (known == files_.end()) {
    if (!mapping.opened) mapping.opened = open_mapped_file(mapping);
    if (!mapping.opened) return;
    if (files_.size() >= kIdleBinariesKept) files_.clear();
    known = files_.emplace(key, keep_planned(binaries_.get(mapping), runtimes_)).first;
    binaries_.forget_all_but([](const Binary& /*binary*/) { return false; });
    const std::lock_guard queue_lock(queueing_);
    if (without_plans_.size() >= kIdleBinariesKept) without_plans_.clear();
    if (known->second.images.empty()) without_plans_.insert(key);
  }
  for (const std::unique_ptr<RuntimeImage>& image : known->second.images) {
    const std::optional<rw_program> program = program_at(fmt::format("/proc/{}/exe", mapping.pid));
    const std::optional<u64> linked = known->second.binary->elf()->address_of_offset(mapping.file_offset);
    if (!program || !linked) return;
    std::optional<rw_plan> plan = plan_for_any_process(*image);
    if (!plan && (plan = image->plan(mapping.start - *linked))) plan->pid = mapping.pid;
    if (plan) control_.add_program_plan(*program, *plan);
  }
}

}  // namespace rootward
