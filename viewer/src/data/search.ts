// Finds functions by a regular expression.
import type { Amount } from "./functions";
import { type Layout, bisect } from "./layout";
import { type Profile, subjectOf } from "./profile";
import type { Tree } from "./tree";

/** Case matters only if the query has a capital. What is no valid expression is taken literally. */
function compile(query: string): RegExp {
  const flags = /[A-Z]/.test(query) ? "" : "i";
  try {
    return new RegExp(query, flags);
  } catch {
    return new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags);
  }
}

/** 1 for each subject that matches. */
export function matchSubjects(profile: Profile, query: string): Uint8Array {
  const pattern = compile(query);
  return Uint8Array.from(profile.subjects, ({ name, role }) =>
    Number(role !== "thread" && role !== "omitted" && pattern.test(name)),
  );
}

/** The weight of the stacks that hold a match. */
export function matchedAmount(calls: Tree, subjects: Uint8Array): Amount {
  const matched = new Uint8Array(calls.size);
  const amount = { all: 0, part: 0 };
  for (let node = 1; node < calls.size; node++) {
    matched[node] = matched[calls.parent[node]] | subjects[subjectOf(calls.symbol[node])];
    amount.all += matched[node] * calls.self.all[node];
    amount.part += matched[node] * calls.self.part[node];
  }
  return amount;
}

/** The boxes that match. A folded recursion does if any of its functions does. */
export class MatchedBoxes {
  private readonly matched: Uint8Array;
  /** By rank, how many come before. */
  private readonly before: Int32Array;

  constructor(
    private readonly layout: Layout,
    subjects: Uint8Array,
  ) {
    const { size, symbol, recursions } = layout.tree;
    this.matched = new Uint8Array(size);
    for (let node = 1; node < size; node++) this.matched[node] = subjects[subjectOf(symbol[node])];
    for (const [node, { members, expanded }] of recursions) {
      if (!expanded) for (const member of members.keys()) this.matched[node] |= subjects[member];
    }
    this.before = new Int32Array(size + 1);
    for (let rank = 0; rank < size; rank++) {
      this.before[rank + 1] = this.before[rank] + this.matched[layout.order[rank]];
    }
  }

  anyInRanks(from: number, to: number): boolean {
    return this.before[to] > this.before[from];
  }

  /** The first row from `row` on that has a match, or the number of rows. */
  firstRowFrom(row: number): number {
    const from = this.layout.rowStart(row);
    return bisect(row, this.layout.rows, (last) => this.anyInRanks(from, this.layout.rowStart(last + 1)));
  }

  /** The widest first, without those that only continue their parent's match. */
  nodes(): number[] {
    const { order, width, tree } = this.layout;
    const starts = order.filter((node) => this.matched[node] > this.matched[tree.parent[node]]);
    return [...starts].sort((a, b) => width[b] - width[a]);
  }
}
