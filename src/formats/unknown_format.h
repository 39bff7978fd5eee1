// Says what an input that we cannot read looks like.
#pragma once

#include "base/bytes.h"
#include "base/result.h"

namespace rootward {

// Whether it is text in lines that the text readers can split.
bool is_text(std::string_view start);

Error unknown_format(const std::string& name, std::string_view start);

}  // namespace rootward
