// The interactive page: the viewer and its data in one HTML file.
#pragma once

#include "output/flame/graph.h"

namespace rootward::flame {

void write_page(const Graph& graph, OutputFile& out);

}  // namespace rootward::flame
