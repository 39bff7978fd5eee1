// Texts that are linked in, and that differ between the single file and the other builds.
#pragma once

#include <string_view>

namespace rootward {

// Our licence, and the notices of the code that this program holds.
std::string_view licence_notices();

// The certificates of public authorities, as PEM. Only the single file has any.
std::string_view fallback_certificates();

}  // namespace rootward
