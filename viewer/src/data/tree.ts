// Trees in typed arrays. Node 0 is the root and parents come before their
// children, so one sweep visits a tree of any depth.
import { type Shape, isInlined, subjectOf } from "./profile";

/** A weight, and the part of it that is joined or, in a difference, from the second input. */
export interface Weights {
  all: Float64Array;
  part: Float64Array;
}

export interface Recursion {
  /** The subject of its first row, by which it is expanded. */
  head: number;
  /** The symbols that take part, one for each subject. */
  members: Map<number, number>;
  /** The most times that one of them occurs on a stack. */
  laps: number;
  /** The most rows that it stands for. */
  rows: number;
  expanded: boolean;
}

export interface Tree extends Shape {
  symbol: Int32Array;
  self: Weights;
  recursions: Map<number, Recursion>;
}

export function zeroWeights(size: number): Weights {
  return { all: new Float64Array(size), part: new Float64Array(size) };
}

export function addWeight(to: Weights, at: number, from: Weights, index: number): void {
  to.all[at] += from.all[index];
  to.part[at] += from.part[index];
}

/** From each node's own weight to that of its subtree. */
export function accumulate({ size, parent }: Shape, self: Weights): Weights {
  const total = { all: self.all.slice(0, size), part: self.part.slice(0, size) };
  for (let node = size - 1; node > 0; node--) addWeight(total, parent[node], total, node);
  return total;
}

export function depths({ size, parent }: Shape): Int32Array {
  const depth = new Int32Array(size);
  for (let node = 1; node < size; node++) depth[node] = depth[parent[node]] + 1;
  return depth;
}

/** The hash of a path of subjects, from that of the path before its last step. */
export function extendHash(hash: number, subject: number): number {
  const mixed = Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d) + Math.imul(subject + 1, 0x9e3779b1);
  return mixed ^ (mixed >>> 13);
}

/**
 * A tree that grows up to a known capacity. A JIT inlines a call in one compilation
 * and not in the next, so both are one node, which is inlined if most of its weight is.
 */
export class GrowingTree implements Tree {
  size = 1;
  readonly parent: Int32Array;
  readonly symbol: Int32Array;
  readonly self: Weights;
  readonly recursions = new Map<number, Recursion>();
  private readonly inlinedSurplus: Float32Array;
  // Most nodes are only children, and stay out of the hash table.
  private readonly firstChild: Int32Array;
  private readonly laterChildren: Int32Array;

  constructor(capacity: number) {
    this.parent = new Int32Array(capacity);
    this.symbol = new Int32Array(capacity);
    this.self = zeroWeights(capacity);
    this.inlinedSurplus = new Float32Array(capacity);
    this.firstChild = new Int32Array(capacity);
    this.laterChildren = new Int32Array(2 ** Math.ceil(Math.log2(capacity * 1.25)));
  }

  /** For a child that is known to be new; child() does not find it. */
  append(parent: number, symbol: number): number {
    this.parent[this.size] = parent;
    this.symbol[this.size] = symbol;
    return this.size++;
  }

  /** Takes note that calls of this `weight`, with their callees', were merged into the node. */
  merge(node: number, symbol: number, weight: number): number {
    this.inlinedSurplus[node] += isInlined(symbol) ? weight : -weight;
    this.symbol[node] = 2 * subjectOf(symbol) + Number(this.inlinedSurplus[node] > 0);
    return node;
  }

  child(parent: number, symbol: number, weight: number): number {
    return this.merge(this.findOrAppend(parent, symbol), symbol, weight);
  }

  private findOrAppend(parent: number, symbol: number): number {
    const subject = subjectOf(symbol);
    const first = this.firstChild[parent];
    if (first === 0) return (this.firstChild[parent] = this.append(parent, symbol));
    if (subjectOf(this.symbol[first]) === subject) return first;
    const mask = this.laterChildren.length - 1;
    for (let slot = extendHash(parent, subject) & mask; ; slot = (slot + 1) & mask) {
      const node = this.laterChildren[slot];
      if (node === 0) return (this.laterChildren[slot] = this.append(parent, symbol));
      if (this.parent[node] === parent && subjectOf(this.symbol[node]) === subject) return node;
    }
  }
}

/** For each node, its nearest ancestor with the same key, or 0. Keys are below `keyCount`. */
export function previousOccurrences({ size, parent }: Shape, key: Int32Array, keyCount: number): Int32Array {
  const firstChild = new Int32Array(size);
  const nextSibling = new Int32Array(size);
  for (let node = size - 1; node > 0; node--) {
    nextSibling[node] = firstChild[parent[node]];
    firstChild[parent[node]] = node;
  }
  const previous = new Int32Array(size);
  const innermost = new Int32Array(keyCount);
  for (let node = firstChild[0]; node !== 0;) {
    previous[node] = innermost[key[node]];
    innermost[key[node]] = node;
    let next = firstChild[node];
    for (; next === 0 && node !== 0; node = parent[node]) {
      innermost[key[node]] = previous[node];
      next = nextSibling[node];
    }
    node = next;
  }
  return previous;
}

/** For each key, the weight of the stacks that hold it, however often. */
export function totalsByKey(shape: Shape, total: Weights, key: Int32Array, keyCount: number): Weights {
  const previous = previousOccurrences(shape, key, keyCount);
  const totals = zeroWeights(keyCount);
  for (let node = 1; node < shape.size; node++) {
    if (previous[node] === 0) addWeight(totals, key[node], total, node);
  }
  return totals;
}
