#include "capture/page_tables.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "base/text.h"
#include "capture/bpf_features.h"
#include "capture/bpf_object.h"
#include "model/capture.h"
#include "os/clock.h"

namespace rootward {

std::string_view page_tables_bpf_object();

namespace {

// Reading the kernel's symbols takes tens of milliseconds, which the full program is spared.
rw_page_tables_trial with_variables() {
  if (bpf_level() == BpfLevel::full) return {};
  const std::string symbols = read_file_or_empty("/proc/kallsyms");
  const auto address_of = [&](const std::string& name) -> u64 {
    const std::size_t found = symbols.find(' ' + name + '\n');
    if (found == std::string::npos) return 0;
    std::string_view line = std::string_view(symbols).substr(symbols.rfind('\n', found) + 1);
    return parse_unsigned(take_word(line), 16).value_or(0);
  };
  return {address_of("page_offset_base"), address_of("max_pfn"), address_of("pgdir_shift")};
}

rw_page_tables try_page_tables() {
  Result<BpfObject> object = BpfObject::open(page_tables_bpf_object());
  if (!object || object->load() != 0) return {};

  void* page = ::mmap(nullptr, sizeof(u64), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return {};
  const u64 word = *static_cast<u64*>(page) = ~monotonic_now();
  rw_page_tables_trial trial = with_variables();
  trial.address = reinterpret_cast<u64>(page);
  const u32 key = 0;
  bpf_test_run_opts run{.sz = sizeof run};
  const bool has_run = ::mprotect(page, sizeof word, PROT_NONE) == 0 &&
                       bpf_map_update_elem(object->map("rw_trials"), &key, &trial, BPF_ANY) == 0 &&
                       bpf_prog_test_run_opts(object->program("rw_try_page_tables"), &run) == 0 &&
                       bpf_map_lookup_elem(object->map("rw_trials"), &key, &trial) == 0;
  ::munmap(page, sizeof word);
  return has_run && trial.word == word ? trial.tables : rw_page_tables{};
}

}  // namespace

rw_page_tables find_page_tables(const KernelSettings& kernel) {
  if (kHostArch != Arch::x86_64 || !kernel.balances_numa) return {};
  static const rw_page_tables kFound = try_page_tables();
  return kFound;
}

}  // namespace rootward
