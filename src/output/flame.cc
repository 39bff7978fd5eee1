#include "output/flame.h"

#include <strings.h>

#include "output/flame/graph.h"
#include "output/flame/page.h"
#include "output/flame/svg.h"

namespace rootward {
namespace {

void write_flame_graph(const flame::Graph& graph, const FlameOptions& options, OutputFile& out) {
  if (options.format == FlameFormat::svg)
    flame::write_svg(graph, out);
  else
    flame::write_page(graph, out);
}

}  // namespace

FlameFormat flame_format_for(std::string_view path) {
  const bool is_svg = path.size() >= 4 && strncasecmp(&path[path.size() - 4], ".svg", 4) == 0;
  return is_svg ? FlameFormat::svg : FlameFormat::html;
}

void write_flame(const FlameInput& input, const FlameOptions& options, OutputFile& out) {
  write_flame_graph(flame::build_graph({&input}, options), options, out);
}

void write_flame_diff(const FlameInput& before, const FlameInput& after, const FlameOptions& options,
                      OutputFile& out) {
  write_flame_graph(flame::build_graph({&before, &after}, options), options, out);
}

}  // namespace rootward
