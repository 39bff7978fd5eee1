// The terms of a traced event: EVENT/max-stack=5,bytes=arg0/.
#pragma once

#include "collectors/trace/event.h"

namespace rootward::trace {

// The event, and what stands between the slashes at its end. A path has slashes too, but no "=" after its
// last.
Result<std::pair<std::string, std::string>> split_terms(const std::string& text);

// Also sets what the event's other settings imply.
Result<> apply_terms(std::string_view terms, TracedEvent& event);

}  // namespace rootward::trace
