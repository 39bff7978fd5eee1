#include "collectors/calls/call_probes.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/text.h"
#include "capture/processor.h"
#include "collectors/calls/calls_wire.h"
#include "process/live_process.h"
#include "runtimes/list.h"

namespace rootward {
namespace {

// Beyond these, a run is likely to take far longer than its user expects.
constexpr std::size_t kManyFunctions = 1000;
constexpr std::size_t kManySingleProbes = 100;

constexpr std::size_t kMostClosingThreads = 32;

u64 cookie_of(u32 number, const calls::Operand& operand) {
  rw_call_cookie cookie{.fields = {number, host::operand_word(operand.base).value_or(RW_NO_BASE),
                                   host::operand_word(operand.index).value_or(RW_NO_INDEX), operand.scale,
                                   operand.is_memory, operand.displacement}};
  return load<u64>(&cookie);
}

// "a, b, c and 4 more".
std::string some_of(const std::vector<std::string>& names) {
  constexpr std::size_t kMost = 3;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), kMost); ++i) list += (i == 0 ? "" : ", ") + names[i];
  return names.size() > kMost ? fmt::format("{} and {} more", list, names.size() - kMost) : list;
}

}  // namespace

CallProbes::CallProbes(const ProbeProgram& program, std::vector<std::string> globs, bool pauses, Warn warn)
    : program_(program),
      globs_(std::move(globs)),
      pauses_(pauses),
      warn_(std::move(warn)),
      matches_(globs_.size()) {}

CallProbes::~CallProbes() { remove_all(); }

void CallProbes::plan(File& file) {
  const std::string_view name = base_name(file.binary->identity().path);
  calls::ProbePlan& plan = file.plan = calls::plan_probes(*file.binary, globs_);
  for (std::size_t glob = 0; glob < globs_.size(); ++glob) matches_[glob] += plan.matches[glob];
  if (!plan.unprobeable.empty())
    notes_.insert(fmt::format("Not traced in {}, since a probe could harm their code: {}.", name,
                              some_of(plan.unprobeable)));
  if (!plan.indirect.empty())
    notes_.insert(fmt::format(
        "Not traced in {}, since they only choose an implementation: {}. Trace that, as in '__{}_*'.", name,
        some_of(plan.indirect), plan.indirect.front()));
  if (probes_.size() + plan.probes.size() >= RW_PAUSING_PROBE) {
    notes_.insert(fmt::format("Nothing in {} is traced: it would take {} probes. Use a narrower glob.", name,
                              with_commas(plan.probes.size())));
    plan.probes.clear();
    plan.functions = 0;
  }
  if (const CallingRules rules = calling_rules_of(*file.binary->elf());
      plan.functions > 0 && rules.moves_stacks)
    notes_.insert(fmt::format(
        "{} is a {} program, whose stacks move and change threads. Its calls are counted, "
        "but have no times or callers. For callers, use 'rootward trace -e uprobe:FILE:FUNCTION --stack'.",
        name, rules.language));
  if (plan.functions > kManyFunctions)
    warn_(
        fmt::format("{} functions of {} match. Each call costs microseconds, so this will be slow; "
                    "narrow the glob, or name a file as in -f 'FILE:GLOB'",
                    with_commas(plan.functions), name));
  if (plan.probes.size() > kManySingleProbes && !has_multi_uprobes())
    warn_(
        fmt::format("this kernel removes probes one at a time, so the {} in {} will be slow; "
                    "narrow the glob, or use Linux 6.6.35 or later",
                    with_commas(plan.probes.size()), name));
  file.first_probe = static_cast<u32>(probes_.size());
  for (const calls::Probe& probe : plan.probes) probes_.push_back(&probe);
}

const CallProbes::File* CallProbes::file_of(MappingEvent& mapping) {
  if (!mapping.file.path.starts_with('/') || is_anonymous(mapping.file.path)) return nullptr;
  mapping.opened = open_mapped_file_to_probe(mapping);
  struct stat status {};
  if (!mapping.opened || fstat(mapping.opened->get(), &status) != 0) return nullptr;
  const auto [known, is_new] = files_.try_emplace({status.st_dev, status.st_ino});
  File& file = known->second;
  if (is_new) {
    file.binary = binaries_.get(mapping);
    file.binary->download_debug_files();
    file.opened = mapping.opened;
    if (const ElfFile* elf = file.binary->elf(); elf != nullptr && elf->arch() == kHostArch)
      plan(file);
    else if (elf != nullptr)
      notes_.insert(mapping.file.path + " is not traced, since it is code for another processor.");
  }
  return &file;
}

void CallProbes::attach(i32 pid, const File& file, std::span<const UprobeSite> sites) {
  const std::string path = "/proc/self/fd/" + std::to_string(file.opened->get());
  Result<std::vector<UniqueFd>> links = attach_uprobes(program_, {path, pid}, sites);
  if (links) {
    for (UniqueFd& link : *links) processes_[pid].links.push_back(std::move(link));
  } else if (pid < 0 || !threads_of(pid).empty()) {
    const std::string& message = links.error().message;
    notes_.insert(file.binary->identity().path + " is not traced" + message.substr(message.rfind(':')) +
                  ". " + links.error().remedy);
  }
}

void CallProbes::attach_probes(i32 pid, const File& file) {
  std::vector<UprobeSite> sites;
  u32 number = file.first_probe;
  for (const calls::Probe& probe : file.plan.probes) {
    if (const auto offset = file.binary->elf()->offset_of_address(probe.address))
      sites.push_back({*offset, cookie_of(number, probe.operand)});
    ++number;
  }
  const std::size_t links_before = processes_[pid].links.size();
  attach(pid, file, sites);
  has_probed_ = has_probed_ || (file.plan.functions > 0 && processes_[pid].links.size() > links_before);
}

bool CallProbes::add_file(i32 pid, MappingEvent mapping) {
  const File* file = file_of(mapping);
  Process& process = processes_[pid];
  if (file == nullptr || !process.seen.insert(file).second) return false;
  if (pauses_ && file->plan.loader_hook) {
    const UprobeSite hook{file->binary->elf()->offset_of_address(*file->plan.loader_hook).value_or(0),
                          cookie_of(RW_PAUSING_PROBE, {})};
    attach(pid, *file, {&hook, 1});
  }
  process.waiting.push_back(file);
  process.has_functions = process.has_functions || file->plan.functions > 0;
  if (process.has_functions)
    for (const File* waiting : std::exchange(process.waiting, {})) attach_probes(pid, *waiting);
  return file->plan.functions > 0;
}

bool CallProbes::add_process(i32 pid) {
  bool has_added = false;
  for (MapsLine& line : read_process_maps(pid)) {
    line.mapping.pid = pid;
    if (line.is_executable && add_file(pid, std::move(line.mapping))) has_added = true;
  }
  return has_added;
}

// Closing a link waits for the kernel's readers, which many threads can do at the same time.
void CallProbes::close_in_background(std::vector<UniqueFd> links) {
  std::erase_if(closing_, [](const std::future<void>& closed) {
    return closed.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  if (closing_.size() >= kMostClosingThreads) closing_.erase(closing_.begin());
  closing_.push_back(
      std::async(std::launch::async, [closed = std::move(links)]() mutable { closed.clear(); }));
}

void CallProbes::remove_process(i32 pid) {
  auto process = processes_.extract(pid);
  if (process && !process.mapped().links.empty()) close_in_background(std::move(process.mapped().links));
}

void CallProbes::remove_all() {
  while (!processes_.empty()) remove_process(processes_.begin()->first);
  closing_.clear();
}

std::vector<std::string> CallProbes::unmatched() const {
  std::vector<std::string> globs;
  for (std::size_t glob = 0; glob < globs_.size(); ++glob)
    if (matches_[glob] == 0) globs.push_back(globs_[glob]);
  return globs;
}

}  // namespace rootward
