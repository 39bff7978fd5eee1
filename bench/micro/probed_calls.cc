// probed_calls COUNT [bare]: calls one small function, and prints the CPU nanoseconds that a call took.
// With "bare" it first puts a uprobe that runs an empty BPF program on the function's entry and exit.
#include <bpf/bpf.h>
#include <fmt/core.h>
#include <unistd.h>

#include <ctime>

#include "base/text.h"
#include "calls/probe_plan.h"
#include "capture/uprobes.h"

// Long enough for uftrace to patch.
extern "C" [[gnu::noipa]] long probed_function(long value) { return value * 1000003 + (value >> 7) + 12345; }

namespace rootward {
namespace {

Result<std::vector<UniqueFd>> attach_bare_probes() {
  const std::string path = "/proc/self/exe";
  RW_ASSIGN(const auto binary, open_binary(path));
  std::vector<UprobeSite> sites;
  for (const calls::Probe& probe : calls::plan_probes(*binary, {"probed_function"}).probes)
    if (probe.function) sites.push_back({binary->elf()->offset_of_address(probe.address).value_or(0)});
  if (sites.size() != 2) return Error{"the function does not have one entry and one exit"};
  return attach_uprobes({load_empty_uprobe_program().get()}, {path, getpid()}, sites);
}

double thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

}  // namespace
}  // namespace rootward

int main(int count, char** words) {
  using namespace rootward;
  const u64 calls = count > 1 ? parse_unsigned(words[1]).value_or(1) : 1;
  const auto probes = count > 2 ? attach_bare_probes() : std::vector<UniqueFd>();
  if (!probes) {
    fmt::print(stderr, "probed_calls: {}\n", probes.error().message);
    return 1;
  }
  const double start = thread_nanoseconds();
  for (u64 call = 0; call < calls; ++call) probed_function(static_cast<long>(call));
  fmt::print("{}\n", (thread_nanoseconds() - start) / static_cast<double>(calls));
}
