// Shorter forms of long function names.
import { type Profile, isInlined, subjectOf } from "./data/profile";
import type { Recursion, Tree } from "./data/tree";

const PIECES = /operator\s*(?:\(\)|<=>|[<>]{1,2}=?|->\*?)|->|[<>()]|(?:(?!operator)[^<>()-])+|./gs;

const JVM_DESCRIPTOR = /\([^() ]*\)\[*(?:[BCDFIJSVZ]|L\S*)$/;

/** Without template arguments and parameters. */
function withoutArguments(name: string): string {
  if (!/[<(]/.test(name)) return name;
  let kept = "";
  let depth = 0;
  let keepsGroup = false;
  const tidied = name.replaceAll("(anonymous namespace)::", "").replace(JVM_DESCRIPTOR, "");
  for (const piece of tidied.match(PIECES) ?? []) {
    const opens = piece === "<" || piece === "(";
    // Go's pkg.(*T).f, Java's T.<init>, Python's <module> and Rust's <T as U>::f are all name.
    if (opens && depth === 0) keepsGroup = /(^|[^:]:|[. ])$/.test(kept) && !kept.includes("operator");
    if (opens) depth++;
    if (depth <= Number(keepsGroup)) kept += piece;
    if ((piece === ">" || piece === ")") && depth > 0) depth--;
  }
  return kept.replace(/ const$/, "");
}

// What follows a blank is a file, and what follows some dots is a compiler's suffix.
const QUALIFIED_NAME = /^.*?(?= [(/[]| \S+:\d|$)/s;
const SCOPE_END = /::|\/|\.(?=\D)(?!(?:isra|part|constprop|cold|llvm|so)\b)/g;

const OVERLOAD = /^(.*?[^ ])(\((?:[^()]|\([^()]*\))*\)[ a-z&]*(?:#\d+)? \([^()]*\))$/s;

/** The offsets at which the parts of a name begin, all but the first. */
function partStarts(plain: string): number[] {
  if (plain.includes("+0x")) return [plain.lastIndexOf("+0x") + 1];
  const qualified = QUALIFIED_NAME.exec(plain)?.[0] ?? "";
  return [...qualified.matchAll(SCOPE_END)].map((end) => end.index + end[0].length);
}

/** Ever shorter forms of a name: whole, without arguments, its last two parts, and its last. */
export function shortForms(name: string): [string, string, string, string] {
  // The parameters before a file tell overloads apart, so they stay with it.
  const [, own = name, qualifier = ""] = (name.length < 2000 && OVERLOAD.exec(name)) || [];
  const bare = withoutArguments(own) || own;
  const starts = partStarts(bare);
  const plain = bare + qualifier;
  return [name, plain, plain.slice(starts.at(-2) ?? 0), plain.slice(starts.at(-1) ?? 0) || plain];
}

/** About `length` characters at most, unless the last part alone has more. */
export function brief(name: string, length: number): string {
  const [, plain, twoParts, last] = shortForms(name);
  if (plain.length <= length) return plain;
  const room = length - last.length;
  return twoParts.length <= length ? twoParts : room < 6 ? last : `${twoParts.slice(0, room - 1)}…${last}`;
}

/** The class or namespace, or else the first word: what related functions have in common. */
export function familyOf(name: string): string {
  const [, plain, , last] = shortForms(name);
  return plain.slice(0, -last.length) || (/^_*[A-Z]*[a-z]*/.exec(plain)?.[0] ?? "");
}

export const baseName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

/** The symbols of a recursion, the most telling first: a script's before its interpreter's. */
export function membersOf(profile: Profile, recursion: Recursion): number[] {
  const rank = (symbol: number): number =>
    2 * Number(profile.subjects[subjectOf(symbol)].style.name === "native") + Number(isInlined(symbol));
  return [...recursion.members.values()].sort((a, b) => rank(a) - rank(b));
}

/** The symbols that a row stands for: one, unless it is a folded recursion. */
export function symbolsOfRow(profile: Profile, tree: Tree, node: number): number[] {
  const recursion = tree.recursions.get(node);
  return recursion && !recursion.expanded ? membersOf(profile, recursion) : [tree.symbol[node]];
}

/** "f", "f → g", or "f + 12 more". */
export function rowName(symbols: number[], nameOf: (subject: number) => string): string {
  if (symbols.length > 3) return `${nameOf(subjectOf(symbols[0]))} + ${symbols.length - 1} more`;
  return symbols.map((symbol) => nameOf(subjectOf(symbol))).join(" → ");
}
