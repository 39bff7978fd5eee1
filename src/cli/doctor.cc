#include <fmt/core.h>
#include <unistd.h>

#include <set>

#include "base/text.h"
#include "cli/command.h"
#include "collectors/cpu/kernel_sampler.h"
#include "doctor/diagnosis.h"
#include "output/json_writer.h"

namespace rootward {
namespace {

std::set<u64> depths_to_price(const KernelSettings& kernel, const std::optional<u64>& asked) {
  return {127, 1024, kDeepestKernelChain, kernel.max_stack, asked.value_or(127)};
}

void write_abilities_json(JsonWriter& json, std::string_view key, const std::vector<Ability>& abilities) {
  json.key(key).begin_object();
  for (const Ability& ability : abilities) {
    json.key(ability.name)
        .begin_object()
        .field("works", !ability.obstacle)
        .field("description", ability.description);
    if (ability.max_frames != 0 || ability.name == "fp") json.field("max_frames", ability.max_frames);
    if (ability.max_bytes != 0) json.field("max_bytes", ability.max_bytes);
    if (ability.obstacle)
      json.field("cause", ability.obstacle->message).field("remedy", ability.obstacle->remedy);
    json.end_object();
  }
  json.end_object();
}

void write_advice_json(JsonWriter& json, std::string_view key, const std::vector<Advice>& list) {
  json.key(key).begin_array();
  for (const Advice& advice : list)
    json.begin_object().field("command", advice.command).field("effect", advice.effect).end_object();
  json.end_array();
}

void write_advice(OutputFile& out, std::string_view heading, const std::vector<Advice>& list) {
  if (!list.empty()) out.write(fmt::format("\n{}\n", heading));
  for (const Advice& advice : list)
    out.write(fmt::format("  {}\n      {}\n", printable(advice.command), advice.effect));
}

void write_diagnosis_json(const Diagnosis& found, const std::set<u64>& depths, OutputFile& out) {
  const KernelSettings& kernel = found.kernel;
  JsonWriter json(out);
  json.begin_object()
      .field("kernel", kernel.release)
      .field("arch", kernel.machine)
      .field("cpus", kernel.cpus);
  json.field("uid", ::geteuid()).field("guest", kernel.in_guest).field("container", kernel.in_container);
  json.key("default").begin_object().field("path", found.default_path);
  if (found.shortfall) json.field("cause", found.shortfall->message).field("remedy", found.shortfall->remedy);
  json.end_object();
  write_abilities_json(json, "paths", found.paths);
  write_abilities_json(json, "scopes", found.scopes);
  write_abilities_json(json, "hardware", found.hardware);
  json.key("sysctls").begin_object();
  for (const auto& [name, value] : found.sysctls) json.field(name, value);
  json.end_object().key("chain_memory").begin_array();
  for (const u64 depth : depths)
    json.begin_object()
        .field("depth", depth)
        .field("bytes_per_cpu", kernel.chain_memory(depth))
        .field("possible", depth <= kernel.deepest_allocatable())
        .end_object();
  json.end_array();
  write_advice_json(json, "advice", found.advice);
  write_advice_json(json, "leftovers", found.leftovers);
  json.end_object();
}

// A remedy that several share is told once.
void write_abilities(OutputFile& out, std::string_view heading, const std::vector<Ability>& abilities,
                     std::set<std::string_view>& told) {
  out.write(fmt::format("\n{}\n", heading));
  for (const Ability& ability : abilities) {
    out.write(fmt::format("  {:<3} {:<7} {}\n", ability.obstacle ? "no" : "yes", ability.name,
                          ability.description));
    const auto detail = [&out](std::string_view text) {
      out.write(fmt::format("{:14}{}\n", "", printable(text)));
    };
    if (!ability.reach.empty())
      detail(fmt::format("{} {}", ability.obstacle ? "would reach" : "reaches", ability.reach));
    if (!ability.obstacle) continue;
    detail(ability.obstacle->message);
    for (const std::string_view line : split(ability.obstacle->remedy, '\n'))
      if (told.insert(line).second) detail(line);
  }
}

void write_default_path(const Diagnosis& found, OutputFile& out) {
  const std::string& path = found.default_path;
  out.write(path == "bpf"    ? "This user records with BPF, the best way.\n"
            : path == "dump" ? "This user records with the kernel's dumps, which hold 64 KiB of a stack.\n"
            : path == "ptrace"
                ? "This user records through ptrace: CPU time only, and without kernel frames.\n"
                : "This user cannot record: neither perf events nor ptrace can be used.\n");
  if (!found.shortfall) return;
  out.write(fmt::format("There is no better way because {}.\n", printable(found.shortfall->message)));
  for (const std::string_view line : split(found.shortfall->remedy, '\n')) out.write(printable(line) + "\n");
}

void write_diagnosis(const Diagnosis& found, const std::set<u64>& depths, OutputFile& out) {
  const KernelSettings& kernel = found.kernel;
  out.write(fmt::format("Linux {} on {}, {} CPUs{}{}, as user {}\n", printable(kernel.release),
                        kernel.machine, kernel.cpus,
                        !kernel.in_guest            ? ""
                        : kernel.hypervisor.empty() ? ", a guest"
                                                    : ", a guest of " + kernel.hypervisor,
                        kernel.in_container ? ", in a container" : "", ::geteuid()));
  write_default_path(found, out);
  std::set<std::string_view> told;
  write_abilities(out, "Ways to capture stacks", found.paths, told);
  write_abilities(out, "What can be seen", found.scopes, told);
  write_abilities(out, "Hardware", found.hardware, told);
  out.write("\nSettings\n");
  for (const auto& [name, value] : found.sysctls) out.write(fmt::format("  {} = {}\n", name, value));
  out.write(fmt::format("\nKernel memory for each CPU, by {}\n", kMaxStackSysctl));
  for (const u64 depth : depths)
    out.write(fmt::format("  {:>7} frames  {:>9}{}{}\n", with_commas(depth),
                          format_size(kernel.chain_memory(depth)), depth == kernel.max_stack ? "  (now)" : "",
                          depth > kernel.deepest_allocatable()
                              ? "  over 4 MiB: every call-chain event fails with ENOMEM"
                              : ""));
  write_advice(out, "What would help", found.advice);
  write_advice(out, "Left by an earlier run", found.leftovers);
}

class DoctorCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.flag("--json", as_json_, "Write JSON");
    arguments.number("--max-stack", "N", depth_, "Also show the kernel memory that chains of N frames cost");
  }

  Result<int> run() override {
    constexpr u64 kLargestSysctlValue = 655'360;
    if (depth_ > kLargestSysctlValue)
      return usage_error("--max-stack: the kernel accepts at most 655360", "Give a smaller depth.");
    RW_ASSIGN(OutputFile out, OutputFile::create("-"));
    const Diagnosis found = diagnose();
    (as_json_ ? write_diagnosis_json : write_diagnosis)(found, depths_to_price(found.kernel, depth_), out);
    RW_TRY(out.commit());
    return 0;
  }

 private:
  bool as_json_ = false;
  std::optional<u64> depth_;
};

const Registration<DoctorCommand> kDoctor("doctor",
                                          "Say what this machine and user can record, and what would help",
                                          {"rootward doctor", "rootward doctor --json",
                                           "rootward doctor --max-stack 4096"});

}  // namespace
}  // namespace rootward
