// Folds recursion, direct and mutual, into one row.
//
// A lap is the path from a call of a function down to the next call of it. A lap is
// recursive if every function on it occurs often on that stack: the longer the lap,
// the more often. So an interpreter's dispatch loop, which recurs with a different
// function in each lap, hides nothing. A recursion begins only at a call of which at
// least half the weight recurs, so that a small one does not swallow its large caller.
//
// Recursive laps that touch make one recursion, in whatever order its functions call
// each other. What they call stands under its row, and so does the own weight of each
// function but the first.
import { subjectOf } from "./profile";
import {
  GrowingTree,
  type Recursion,
  type Tree,
  accumulate,
  addWeight,
  depths,
  previousOccurrences,
} from "./tree";

const FEWEST_LAPS = 3;
const ALWAYS_ENOUGH_LAPS = 16;
const LONGEST_LAP = 512;

interface Recursions {
  total: Float64Array;
  depth: Int32Array;
  /** For each node, the first node of its recursion, or itself. */
  head: Int32Array;
  /** For each head, the most times that one function occurs on a path inside its recursion. */
  laps: Int32Array;
}

/** For each node, the most times that its function occurs on a stack through it. */
function occurrences(previous: Int32Array): Int32Array {
  const count = new Int32Array(previous.length);
  for (let node = 1; node < count.length; node++) count[node] = count[previous[node]] + 1;
  for (let node = count.length - 1; node > 0; node--) {
    count[previous[node]] = Math.max(count[previous[node]], count[node]);
  }
  return count;
}

/** For each node, the weight that calls its function again less the weight that does not. */
function recurringSurplus(total: Float64Array, previous: Int32Array): Float64Array {
  const surplus = new Float64Array(total.length);
  for (let node = 1; node < total.length; node++) {
    surplus[node] -= total[node];
    surplus[previous[node]] += 2 * total[node];
  }
  return surplus;
}

function findHeads(
  { size, parent }: Tree,
  total: Float64Array,
  depth: Int32Array,
  previous: Int32Array,
): Int32Array {
  const surplus = recurringSurplus(total, previous);
  const count = occurrences(previous);
  const head = new Int32Array(size);
  for (let node = 1; node < size; node++) {
    head[node] = node;
    const start = previous[node];
    if (start === 0 || (head[start] === start && surplus[start] < 0)) continue;
    const length = depth[node] - depth[start];
    // A lap inside a known recursion needs no second look, which keeps this linear.
    if (length > 1 && head[parent[node]] <= start) head[node] = head[parent[node]];
    if (head[node] !== node || length > LONGEST_LAP) continue;
    const needed = Math.min(Math.max(length, FEWEST_LAPS), ALWAYS_ENOUGH_LAPS);
    let at = node;
    while (at !== start && count[at] >= needed) at = parent[at];
    if (at !== start) continue;
    for (at = node; at !== start; at = parent[at]) head[at] = Math.min(head[at], head[start]);
  }
  for (let node = 1; node < size; node++) if (head[node] !== node) head[node] = head[parent[node]];
  return head;
}

export function findRecursions(calls: Tree, subjectCount: number): Recursions {
  const total = accumulate(calls, calls.self).all;
  const depth = depths(calls);
  const previous = previousOccurrences(
    calls,
    calls.symbol.subarray(0, calls.size).map(subjectOf),
    subjectCount,
  );
  const head = findHeads(calls, total, depth, previous);
  const lap = new Int32Array(calls.size);
  const laps = new Int32Array(calls.size);
  for (let node = 1; node < calls.size; node++) {
    lap[node] = head[previous[node]] === head[node] ? lap[previous[node]] + 1 : 1;
    laps[head[node]] = Math.max(laps[head[node]], lap[node]);
  }
  return { total, depth, head, laps };
}

function recursionAt(tree: Tree, row: number, expanded: boolean): Recursion {
  let recursion = tree.recursions.get(row);
  if (!recursion) {
    recursion = { head: subjectOf(tree.symbol[row]), members: new Map(), laps: 0, rows: 0, expanded };
    tree.recursions.set(row, recursion);
  }
  return recursion;
}

/** Recursions that start with one of the `expanded` subjects keep their rows. */
export function fold(
  calls: Tree,
  { total, depth, head, laps }: Recursions,
  expanded: ReadonlySet<number>,
): Tree {
  const tree = new GrowingTree(calls.size);
  const row = new Int32Array(calls.size);
  addWeight(tree.self, 0, calls.self, 0);
  for (let node = 1; node < calls.size; node++) {
    const first = head[node];
    const symbol = calls.symbol[node];
    const recurs = laps[first] >= FEWEST_LAPS;
    const keepsRows = !recurs || expanded.has(subjectOf(calls.symbol[first]));
    const above = row[calls.parent[node]];
    row[node] = keepsRows || first === node ? tree.child(above, symbol, total[node]) : above;
    if (recurs) {
      const recursion = recursionAt(tree, row[first], keepsRows);
      if (!recursion.members.has(subjectOf(symbol))) recursion.members.set(subjectOf(symbol), symbol);
      recursion.laps = Math.max(recursion.laps, laps[first]);
      recursion.rows = Math.max(recursion.rows, depth[node] - depth[first] + 1);
    }
    if (calls.self.all[node] === 0) continue;
    const ownsRow = subjectOf(tree.symbol[row[node]]) === subjectOf(symbol);
    addWeight(
      tree.self,
      ownsRow ? row[node] : tree.child(row[node], symbol, calls.self.all[node]),
      calls.self,
      node,
    );
  }
  return tree;
}
