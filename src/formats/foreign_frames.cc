#include "formats/foreign_frames.h"

#include <fmt/core.h>

#include "formats/stored_kinds.h"
#include "os/file.h"

namespace rootward {
namespace {

// The managed kind in "[KIND]" or "[KIND] PATH".
std::optional<FrameKind> kind_in_brackets(std::string_view module) {
  const std::size_t close = module.starts_with('[') ? module.find(']') : module.npos;
  if (close == module.npos) return std::nullopt;
  const FrameKind kind = frame_kind_named(module.substr(1, close - 1), false);
  return is_managed(kind) ? std::optional(kind) : std::nullopt;
}

}  // namespace

StackEnd end_at_function(std::string_view outermost) {
  if (not_sampled_reason(outermost)) return StackEnd::not_sampled;
  if (outermost.starts_with("__GI_")) outermost.remove_prefix(5);
  // Without the file that tells it from a namesake. A name may be megabytes long, and no root has a long one.
  outermost = outermost.substr(0, outermost.substr(0, 64).find(" ("));
  static constexpr std::string_view kRoots[] = {"_start",
                                                "clone",
                                                "__clone",
                                                "clone3",
                                                "__clone3",
                                                "_dl_start_user",
                                                "thread_start",
                                                "__start_thread",
                                                "__start_context",
                                                "runtime.goexit",
                                                "runtime.goexit.abi0",
                                                "runtime.mstart",
                                                "runtime.mstart.abi0",
                                                "runtime.rt0_go",
                                                "runtime.rt0_go.abi0"};
  static constexpr std::string_view kKernelRoots[] = {
      "ret_from_fork",     "ret_from_fork_asm", "secondary_startup_64", "secondary_startup_64_no_verify",
      "common_startup_64", "start_secondary",   "x86_64_start_kernel",  "__secondary_switched",
      "__primary_switched"};
  for (const std::string_view name : kRoots)
    if (outermost == name) return StackEnd::root;
  for (const std::string_view name : kKernelRoots)
    if (outermost == name) return StackEnd::kernel_only;
  return StackEnd::unverified;
}

std::optional<StackEnd> end_marked_by(std::string_view frame_name) {
  constexpr std::string_view kPrefix = "[truncated: ";
  if (frame_name == "[truncated]") return StackEnd::source;
  if (!frame_name.starts_with(kPrefix) || !frame_name.ends_with(']')) return std::nullopt;
  const auto end = stack_end_named(frame_name.substr(kPrefix.size(), frame_name.size() - kPrefix.size() - 1));
  return end && is_truncated(*end) ? *end : StackEnd::source;
}

FrameKind kind_of_code(std::string_view module_path, u64 address) {
  constexpr u64 kKernelHalf = 0xffff'0000'0000'0000;
  constexpr u64 kVsyscallPage = 0xffff'ffff'ff60'0000;
  if (const std::optional<FrameKind> kind = kind_in_brackets(module_path)) return *kind;
  const std::string_view name = base_name(module_path);
  if (name.ends_with(".py")) return stored_kinds::kPython;
  if (name.ends_with(".js") || name.ends_with(".mjs") || name.ends_with(".cjs"))
    return stored_kinds::kJavaScript;
  if ((name.starts_with("perf-") && name.ends_with(".map")) || name.starts_with("jitted-") ||
      name.starts_with("[JIT"))
    return FrameKind::jit;
  if (name.starts_with("vmlinux") || name.ends_with(".ko") || name.find(".ko.") != name.npos ||
      name.starts_with("[kernel") || name.starts_with("[guest.kernel"))
    return FrameKind::kernel;
  // Modules are "[ext4]" and the like.
  const bool may_be_kernel = name.empty() || name.starts_with('[') || name.starts_with("bpf_");
  return may_be_kernel && address >= kKernelHalf && address < kVsyscallPage ? FrameKind::kernel
                                                                            : FrameKind::native;
}

std::string module_with_kind(std::string_view module_path, FrameKind kind) {
  if (!is_managed(kind) || is_managed(kind_of_code(module_path, 0))) return std::string(module_path);
  // A reader cannot tell other names from those of mappings, such as "[vdso]".
  const FrameKind& stored = stored_kinds::kByNumber[stored_kinds::number_of(kind)];
  return fmt::format("[{}]{}{}", name_of(stored), module_path.empty() ? "" : " ", module_path);
}

std::string_view module_without_kind(std::string_view module) {
  const std::size_t end = kind_in_brackets(module) ? module.find("] ") : module.npos;
  return end == module.npos ? module : module.substr(end + 2);
}

FrameKind frame_kind_named(std::string_view name, bool is_managed) {
  const FrameKind kind(name, is_managed ? FrameKind::managed : FrameKind::compiled);
  for (const FrameKind& stored : stored_kinds::kByNumber)
    if (name_of(stored) == name_of(kind)) return stored;
  if (name_of(kind).empty()) return is_managed ? FrameKind::jit : FrameKind::native;
  return kind;
}

Event event_without_durations(std::string name, EventKind kind, Unit unit) {
  return {std::move(name), kind == EventKind::calls ? EventKind::traced : kind, unit};
}

bool is_off_cpu_event(std::string_view name) { return name == "offcpu-time" || name == "off-cpu"; }

std::string name_by_address(std::string_view module_path, u64 address) {
  return fmt::format("{}{}{:#x}", base_name(module_path), module_path.empty() ? "" : "+", address);
}

}  // namespace rootward
