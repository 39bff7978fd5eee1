// The bottom-up tree. In full it could have a node for every frame of every stack,
// so it is built only as far as it can be seen at the present zoom.
import { subjectOf } from "./profile";
import { GrowingTree, type Tree, addWeight, depths, extendHash } from "./tree";

const MOST_NODES = 3_000_000;
const FINEST_SHARE = 1 / 8192;

/** Names a node in any tree that has its path. */
export interface PathKey {
  depth: number;
  hash: number;
}

/** Stacks that end alike, and so share `node`: a range of the leaves. */
interface Group {
  node: number;
  start: number;
  end: number;
}

function endsWith(calls: Tree, leaf: number, key: PathKey): boolean {
  let hash = 0;
  let steps = 0;
  for (let node = leaf; node !== 0 && steps < key.depth; node = calls.parent[node], steps++) {
    hash = extendHash(hash, subjectOf(calls.symbol[node]));
  }
  return steps === key.depth && hash === key.hash;
}

/** Each leaf's share of the width, when zoomed out plus when zoomed in. */
function visibleShares(calls: Tree, leaves: Int32Array, zoom: PathKey | null): Float64Array {
  const shares = new Float64Array(leaves.length);
  const addShares = (shown: (leaf: number) => boolean): void => {
    const weights = Float64Array.from(leaves, (leaf) => (shown(leaf) ? calls.self.all[leaf] : 0));
    const sum = weights.reduce((a, b) => a + b, 0);
    if (sum > 0) weights.forEach((weight, i) => (shares[i] += weight / sum));
  };
  addShares(() => true);
  if (zoom) addShares((leaf) => endsWith(calls, leaf, zoom));
  return shares;
}

class Inverter {
  private readonly leaves: Int32Array;
  private readonly share: Float64Array;
  private readonly smallestShare: number;
  private readonly tree: GrowingTree;
  /** Indices of leaves, in which each group is a range. */
  private readonly order: Int32Array;
  /** For each leaf, the frame of its stack that comes next. */
  private readonly cursor: Int32Array;
  private readonly pending: Group[] = [];

  constructor(
    private readonly calls: Tree,
    zoom: PathKey | null,
    private readonly omittedSymbol: number,
  ) {
    const depth = depths(calls);
    this.leaves = depth.map((_, node) => node).filter((node) => calls.self.all[node] > 0);
    this.share = visibleShares(calls, this.leaves, zoom);
    this.order = this.leaves.map((_, i) => i);
    this.cursor = this.leaves.slice();
    // A row holds no more nodes than its share of the width allows.
    const frames = this.leaves.reduce((sum, leaf) => sum + depth[leaf], 0);
    const area = this.leaves.reduce((sum, leaf, i) => sum + depth[leaf] * this.share[i], 0);
    this.smallestShare = Math.max(FINEST_SHARE, frames > MOST_NODES ? Math.min(area / MOST_NODES, 0.25) : 0);
    const mostNodes = Math.min(frames, Math.ceil(area / this.smallestShare));
    this.tree = new GrowingTree(mostNodes + 2 * this.leaves.length + 2);
  }

  invert(): Tree {
    this.split({ node: 0, start: 0, end: this.order.length });
    for (let group = this.pending.pop(); group; group = this.pending.pop()) this.extend(group);
    return this.tree;
  }

  private nextSubject(leaf: number): number {
    return subjectOf(this.calls.symbol[this.cursor[leaf]]);
  }

  /** Adds the group's callers for as long as its stacks agree. */
  private extend(group: Group): void {
    const { start, end } = group;
    let share = 0;
    for (let i = start; i < end; i++) share += this.share[this.order[i]];
    if (share < this.smallestShare) {
      this.omitCallers(group);
      return;
    }
    for (;;) {
      const subject = this.nextSubject(this.order[start]);
      let i = start + 1;
      while (i < end && this.nextSubject(this.order[i]) === subject) i++;
      if (i < end || subject === 0) break;
      group.node = this.addCaller(group.node, start, end);
    }
    this.split(group);
  }

  private split({ node, start, end }: Group): void {
    if (end - start > 1)
      this.order.subarray(start, end).sort((a, b) => this.nextSubject(a) - this.nextSubject(b));
    for (let from = start, to = start; from < end; from = to) {
      const subject = this.nextSubject(this.order[from]);
      while (to < end && this.nextSubject(this.order[to]) === subject) to++;
      if (subject !== 0) this.pending.push({ node: this.addCaller(node, from, to), start: from, end: to });
      else for (let i = from; i < to; i++) this.finish(this.order[i], node);
    }
  }

  private addCaller(callee: number, start: number, end: number): number {
    const node = this.tree.append(callee, 0);
    const { recursions, parent, symbol } = this.calls;
    for (let i = start; i < end; i++) {
      const leaf = this.order[i];
      this.tree.merge(node, symbol[this.cursor[leaf]], this.share[leaf]);
      const recursion = recursions.size > 0 ? recursions.get(this.cursor[leaf]) : undefined;
      if (recursion && recursion.laps > (this.tree.recursions.get(node)?.laps ?? 0)) {
        this.tree.recursions.set(node, recursion);
      }
      this.cursor[leaf] = parent[this.cursor[leaf]];
    }
    return node;
  }

  private omitCallers({ node, start, end }: Group): void {
    let omitted = 0;
    for (let i = start; i < end; i++) {
      const leaf = this.order[i];
      const hasCallers = this.cursor[leaf] !== 0;
      if (hasCallers) omitted ||= this.tree.append(node, this.omittedSymbol);
      this.finish(leaf, hasCallers ? omitted : node);
    }
  }

  private finish(leaf: number, node: number): void {
    addWeight(this.tree.self, node, this.calls.self, this.leaves[leaf]);
  }
}

export function invert(calls: Tree, zoom: PathKey | null, omittedSymbol: number): Tree {
  return new Inverter(calls, zoom, omittedSymbol).invert();
}
