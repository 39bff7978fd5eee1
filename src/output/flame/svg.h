// The static picture.
#pragma once

#include "output/flame/graph.h"

namespace rootward::flame {

// Draws the graph's first event, with no script.
void write_svg(const Graph& graph, OutputFile& out);

}  // namespace rootward::flame
