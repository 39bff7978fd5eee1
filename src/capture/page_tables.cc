#include "capture/page_tables.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "capture/bpf_object.h"
#include "model/capture.h"
#include "os/clock.h"

namespace rootward {

std::string_view page_tables_bpf_object();

namespace {

rw_page_tables try_page_tables() {
  Result<BpfObject> object = BpfObject::open(page_tables_bpf_object());
  if (!object || object->load() != 0) return {};

  void* page = ::mmap(nullptr, sizeof(u64), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return {};
  const u64 word = *static_cast<u64*>(page) = ~monotonic_now();
  rw_page_tables_trial trial{.address = reinterpret_cast<u64>(page)};
  bpf_test_run_opts run{.sz = sizeof run, .ctx_in = &trial, .ctx_size_in = sizeof trial};
  const bool has_run = ::mprotect(page, sizeof word, PROT_NONE) == 0 &&
                       bpf_prog_test_run_opts(object->program("rw_try_page_tables"), &run) == 0;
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
