// Where a graph that is taller than the window opens.
import type { Layout } from "../data/layout";

const CONTEXT_ROWS = 2;
const MOST_CANDIDATES = 4000;

/** The last row of the chain of boxes, from `node` on, that are all but as wide as it. */
function trunkEnd(layout: Layout, node: number): number {
  const least = 0.9 * layout.width[node];
  for (let child = node; child >= 0 && layout.width[child] >= least; child = layout.firstChild(node))
    node = child;
  return layout.depth[node];
}

/**
 * The first row to show of the subtree of `node`. That is where it begins to branch,
 * unless few stacks end in sight of there and many more do further on. Bottom-up,
 * the hot part is at the top.
 */
export function openingRow(layout: Layout, node: number, visibleRows: number, bottomUp: boolean): number {
  const rows = Math.max(1, Math.floor(visibleRows));
  const lastStart = layout.rowsReachedBy(node, 0.02) - rows;
  const top = Math.max(0, layout.depth[node] - CONTEXT_ROWS);
  if (bottomUp) return top;
  const branching = trunkEnd(layout, node) - CONTEXT_ROWS;
  const first = Math.max(0, Math.min(branching - top > rows / 2 ? branching : top, lastStart));

  const endingIn = (start: number): number => layout.reach(node, start) - layout.reach(node, start + rows);
  const step = Math.max(1, Math.min(rows >> 1, Math.ceil((lastStart - first) / MOST_CANDIDATES)));
  const starts = [first];
  for (let start = first + step; start < lastStart + step; start += step)
    starts.push(Math.min(start, lastStart));
  const weights = starts.map(endingIn);
  const best = weights.reduce((a, b) => Math.max(a, b));
  return weights[0] >= best / 4 ? first : starts[weights.findIndex((weight) => weight >= 0.9 * best)];
}
