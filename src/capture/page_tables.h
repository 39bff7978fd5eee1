// The recorder's side of bpf/hidden_pages.bpf.h.
#pragma once

#include "bpf/wire.h"
#include "os/kernel_settings.h"

namespace rootward {

// All zeros unless NUMA balancing is on, and a page that we hid ourselves could be read back.
rw_page_tables find_page_tables(const KernelSettings& kernel);

}  // namespace rootward
