#include "runtimes/runtime.h"

namespace rootward {

std::unique_ptr<Runtime> detect_hotspot(const MappedBinary& /*mapped*/, Host& /*host*/) { return nullptr; }

}  // namespace rootward
