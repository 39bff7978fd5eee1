// Where each node of a tree stands. The nodes of a row are side by side in `order`,
// from left to right, so whatever is at a place is found by bisection, at any depth.
import type { PathKey } from "./invert";
import { subjectOf } from "./profile";
import { type Tree, type Weights, accumulate, depths, extendHash } from "./tree";

/** In a difference, whose weights make the widths. */
export type Side = "both" | "before" | "after";

/** The first number from `low` for which `holds`, which then holds for all after; or else `high`. */
export function bisect(low: number, high: number, holds: (at: number) => boolean): number {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export class Layout {
  readonly total: Weights;
  readonly depth: Int32Array;
  /** By node, in units of weight. */
  readonly x: Float64Array;
  readonly width: Float64Array;
  /** The nodes that have a width. A rank is an index into this. */
  readonly order: Int32Array;
  private readonly rank: Int32Array;
  /** By rank: the rank of the first child, and the widths of all before. */
  private readonly childrenFrom: Int32Array;
  private readonly widthBefore: Float64Array;
  private readonly rowStarts = [0];
  private readonly hash: Int32Array;

  constructor(
    readonly tree: Tree,
    side: Side,
  ) {
    const { size } = tree;
    const { all, part } = (this.total = accumulate(tree, tree.self));
    this.width = side === "both" ? all : side === "after" ? part : all.map((sum, node) => sum - part[node]);
    this.depth = depths(tree);
    this.x = new Float64Array(size);
    this.order = new Int32Array(size);
    this.rank = new Int32Array(size);
    this.childrenFrom = new Int32Array(size + 1);
    this.widthBefore = new Float64Array(size + 1);
    this.hash = new Int32Array(size);
    this.place();
  }

  get rows(): number {
    return this.rowStarts.length - 1;
  }

  /** The rank of the row's first node. */
  rowStart(row: number): number {
    return this.rowStarts[Math.min(row, this.rows)];
  }

  /** The first rank from `low` up to `high`, in one row, whose node has its `point` (0 to 1) past `x`. */
  firstPast(x: number, point: number, low: number, high: number): number {
    const { order, width } = this;
    // Steps that double find a near answer, the usual one, without touching far memory.
    for (let step = 1; low < high; step *= 2) {
      const probe = low + Math.min(step - 1, (high - low) >> 1);
      const node = order[probe];
      if (this.x[node] + point * width[node] > x) high = probe;
      else low = probe + 1;
    }
    return low;
  }

  widthOfRanks(from: number, to: number): number {
    return this.widthBefore[to] - this.widthBefore[from];
  }

  /** -1 if there is none. */
  nodeAt(row: number, x: number): number {
    if (row < 0) return -1;
    const end = this.rowStart(row + 1);
    const rank = this.firstPast(x, 1, this.rowStart(row), end);
    return rank < end && this.x[this.order[rank]] <= x ? this.order[rank] : -1;
  }

  /** The ranks of the descendants of `node` in a row. Going by their middles is safe from rounding. */
  ranksUnder(node: number, row: number): [from: number, to: number] {
    const end = this.rowStart(row + 1);
    const from = this.firstPast(this.x[node], 0.5, this.rowStart(row), end);
    return [from, this.firstPast(this.x[node] + this.width[node], 0.5, from, end)];
  }

  /** How much of the width of `node` reaches a row. It never grows with the row. */
  reach(node: number, row: number): number {
    if (row <= this.depth[node]) return this.width[node];
    return this.widthOfRanks(...this.ranksUnder(node, row));
  }

  /** The first row that no more than `share` of the width of `node` reaches. */
  rowsReachedBy(node: number, share: number): number {
    return bisect(
      this.depth[node] + 1,
      this.rows,
      (row) => this.reach(node, row) <= share * this.width[node],
    );
  }

  /** The widest child, or -1. */
  firstChild(node: number): number {
    const rank = this.rank[node];
    return this.childrenFrom[rank] < this.childrenFrom[rank + 1] ? this.order[this.childrenFrom[rank]] : -1;
  }

  /** The next node in the row, to the left (-1) or right (1), among the descendants of `within`; or -1. */
  neighbour(node: number, step: number, within: number): number {
    const [from, to] = this.ranksUnder(within, this.depth[node]);
    const rank = this.rank[node] + step;
    return this.depth[node] > this.depth[within] && rank >= from && rank < to ? this.order[rank] : -1;
  }

  keyOf(node: number): PathKey | null {
    return node === 0 ? null : { depth: this.depth[node], hash: this.hash[node] };
  }

  /** The root if the tree lacks that path. */
  find(key: PathKey | null): number {
    if (!key) return 0;
    const row = this.order.subarray(this.rowStart(key.depth), this.rowStart(key.depth + 1));
    return row.find((node) => this.hash[node] === key.hash) ?? 0;
  }

  /** Breadth first, and the widest of each node's children on the left. */
  private place(): void {
    const { size, parent, symbol } = this.tree;
    const { order, width, x } = this;
    const firstChild = new Int32Array(size);
    const nextSibling = new Int32Array(size);
    for (let node = 1; node < size; node++) {
      this.hash[node] = extendHash(this.hash[parent[node]], subjectOf(symbol[node]));
      if (width[node] <= 0) continue;
      nextSibling[node] = firstChild[parent[node]];
      firstChild[parent[node]] = node;
    }
    const wider = (a: number, b: number): number => width[b] - width[a] || symbol[a] - symbol[b];
    let end = 1;
    for (let rank = 0; rank < end; rank++) {
      const node = order[rank];
      if (this.depth[node] === this.rowStarts.length) this.rowStarts.push(rank);
      this.rank[node] = rank;
      this.widthBefore[rank + 1] = this.widthBefore[rank] + width[node];
      const from = (this.childrenFrom[rank] = end);
      for (let child = firstChild[node]; child !== 0; child = nextSibling[child]) order[end++] = child;
      sortRange(order, from, end, wider);
      for (let i = from, left = x[node]; i < end; left += width[order[i++]]) x[order[i]] = left;
    }
    this.childrenFrom[end] = end;
    this.rowStarts.push(end);
  }
}

/** Most ranges are too short to repay a call of the built-in sort. */
function sortRange(
  items: Int32Array,
  from: number,
  to: number,
  compare: (a: number, b: number) => number,
): void {
  if (to - from > 16) {
    items.subarray(from, to).sort(compare);
    return;
  }
  for (let next = from + 1; next < to; next++) {
    const item = items[next];
    let at = next;
    for (; at > from && compare(items[at - 1], item) > 0; at--) items[at] = items[at - 1];
    items[at] = item;
  }
}
