#include "runtimes/runtime.h"

namespace rootward {

std::unique_ptr<Runtime> detect_v8(const MappedBinary& /*mapped*/, Host& /*host*/) { return nullptr; }

}  // namespace rootward
