// Text inside HTML and SVG.
#pragma once

#include <string>
#include <string_view>

namespace rootward::flame {

// Any bytes as the content of an element. What XML forbids becomes U+FFFD.
std::string escape_markup(std::string_view text);

}  // namespace rootward::flame
