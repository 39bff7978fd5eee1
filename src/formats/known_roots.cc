#include "formats/known_roots.h"

namespace rootward {

StackEnd end_at_function(std::string_view outermost) {
  if (outermost.starts_with("__GI_")) outermost.remove_prefix(5);
  for (const std::string_view name :
       {"_start", "clone", "__clone", "clone3", "__clone3", "_dl_start_user", "thread_start",
        "__start_thread", "__start_context", "runtime.goexit", "runtime.goexit.abi0", "runtime.mstart",
        "runtime.mstart.abi0", "runtime.rt0_go", "runtime.rt0_go.abi0"})
    if (outermost == name) return StackEnd::root;
  for (const std::string_view name :
       {"ret_from_fork", "ret_from_fork_asm", "secondary_startup_64", "secondary_startup_64_no_verify",
        "common_startup_64", "start_secondary", "x86_64_start_kernel", "__secondary_switched",
        "__primary_switched"})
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

}  // namespace rootward
