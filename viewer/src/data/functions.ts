// The figures of the tables. A stack counts once in a total, however often it recurs.
import { type Profile, isInlined, subjectOf } from "./profile";
import type { Detail, Selection } from "./selection";
import { type Tree, type Weights, addWeight, totalsByKey, zeroWeights } from "./tree";

export interface Amount {
  all: number;
  part: number;
}

export interface FunctionRow {
  subject: number;
  self: Amount;
  total: Amount;
}

interface LineRow {
  file: string;
  line: number;
  self: Amount;
  total: Amount;
}

export const amountAt = (weights: Weights, at: number): Amount => ({
  all: weights.all[at],
  part: weights.part[at],
});

function rowsOf(profile: Profile, self: Weights, total: Weights): FunctionRow[] {
  const rows: FunctionRow[] = [];
  profile.subjects.forEach(({ role }, subject) => {
    if (total.all[subject] === 0 || role === "thread" || role === "wait") return;
    rows.push({ subject, self: amountAt(self, subject), total: amountAt(total, subject) });
  });
  return rows;
}

export function functionRows(profile: Profile, calls: Tree, total: Weights): FunctionRow[] {
  const { subjects } = profile;
  const subject = calls.symbol.subarray(0, calls.size).map(subjectOf);
  const self = zeroWeights(subjects.length);
  for (let node = 1; node < calls.size; node++) {
    if (calls.self.all[node] === 0) continue;
    const owner = subjects[subject[node]].role === "wait" ? calls.parent[node] : node;
    addWeight(self, subject[owner], calls.self, node);
  }
  return rowsOf(profile, self, totalsByKey(calls, total, subject, subjects.length));
}

/** The direct callers or callees of a function. Only their totals are set. */
export function relatives(
  profile: Profile,
  calls: Tree,
  total: Weights,
  subject: number,
  kind: "callers" | "callees",
): FunctionRow[] {
  const key = new Int32Array(calls.size);
  for (let node = 1; node < calls.size; node++) {
    const callee = subjectOf(calls.symbol[node]);
    const caller = subjectOf(calls.symbol[calls.parent[node]]);
    if (kind === "callers" && callee === subject) key[node] = caller;
    if (kind === "callees" && caller === subject) key[node] = callee;
  }
  const count = profile.subjects.length;
  return rowsOf(profile, zeroWeights(count), totalsByKey(calls, total, key, count));
}

export function sourceLines(
  profile: Profile,
  selection: Selection,
  detail: Detail,
  subject: number,
): LineRow[] {
  const { locations, stacks, subjects } = profile;
  const isHidden = (symbol: number): boolean =>
    (isInlined(symbol) && !detail.inlined) || subjects[subjectOf(symbol)].role === "wait";
  // Keys count from 1. An inlined copy of a line shares the key of the line itself.
  const keys = new Map<string, { key: number; location: number }>();
  const keyOfLocation = locations.symbol.map((symbol, location) => {
    if (subjectOf(symbol) !== subject || locations.line[location] === 0 || isHidden(symbol)) return 0;
    const name = `${locations.line[location]}:${locations.file[location]}`;
    const entry = keys.get(name) ?? { key: keys.size + 1, location };
    keys.set(name, entry);
    return entry.key;
  });
  if (keys.size === 0) return [];

  const key = stacks.location.map((location) => keyOfLocation[location]);
  const total = totalsByKey(stacks, selection.total, key, keys.size + 1);
  const self = zeroWeights(keys.size + 1);
  for (let node = 1; node < stacks.size; node++) {
    if (isHidden(locations.symbol[stacks.location[node]])) key[node] = key[stacks.parent[node]];
    addWeight(self, key[node], selection.self, node);
  }
  return [...keys.values()]
    .map(({ key, location }) => ({
      file: locations.file[location],
      line: locations.line[location],
      self: amountAt(self, key),
      total: amountAt(total, key),
    }))
    .filter((row) => row.total.all > 0);
}
