// rootward(1), and a page for each command, made from what the commands declare.
#pragma once

#include "base/result.h"

namespace rootward {

// `folder` must exist.
Result<> write_man_pages(const std::string& folder, const std::string& version);

}  // namespace rootward
