#include "runtimes/runtime.h"

namespace rootward {

std::unique_ptr<Runtime> detect_runtime(const MappedBinary& mapped, Host& host) {
  for (const auto detect : {detect_hotspot, detect_cpython, detect_go, detect_v8})
    if (std::unique_ptr<Runtime> runtime = detect(mapped, host)) return runtime;
  return nullptr;
}

}  // namespace rootward
