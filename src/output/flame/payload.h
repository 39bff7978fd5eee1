// The graph as the page reads it. viewer/src/data/payload.ts decodes it.
#pragma once

#include "output/flame/graph.h"

namespace rootward::flame {

// Numbers are ULEB128, a text is its length and its bytes, and a list starts with
// its length. Long lists are stored column by column, which compresses better.
std::string encode_payload(const Graph& graph);

}  // namespace rootward::flame
