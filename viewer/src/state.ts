// All that the user chose, and its spelling in the URL fragment.
import type { PathKey } from "./data/invert";
import type { Side } from "./data/layout";
import type { Detail, Filter, Range } from "./data/selection";

export interface State extends Filter, Detail {
  /** A view's id and a measure's noun; empty for the first. */
  event: string;
  weight: string;
  side: Side;
  bottomUp: boolean;
  /** The root at the bottom, not at the top. */
  flame: boolean;
  fold: boolean;
  /** The subjects whose recursions are expanded. */
  expanded: readonly number[];
  zoom: PathKey | null;
  /** The first row in sight, or null for wherever the weight is. */
  row: number | null;
  search: string;
  /** The subject of the selected function, or 0. */
  selected: number;
}

export function initialState(fold: boolean): State {
  return {
    event: "",
    weight: "",
    process: "",
    thread: "",
    stacks: "",
    range: null,
    side: "both",
    bottomUp: false,
    flame: false,
    fold,
    inlined: true,
    threads: true,
    expanded: [],
    zoom: null,
    row: null,
    search: "",
    selected: 0,
  };
}

interface Spelling<T> {
  write(value: T): string;
  /** Gives undefined for nonsense. */
  read(text: string): T | undefined;
}

const natural = (text: string): number | undefined => (/^\d{1,15}$/.test(text) ? Number(text) : undefined);
const naturals = (text: string): number[] => text.split("_").flatMap((each) => natural(each) ?? []);

const TEXT: Spelling<string> = { write: (value) => value, read: (text) => text };
const FLAG: Spelling<boolean> = { write: (value) => (value ? "1" : "0"), read: (text) => text === "1" };
const NUMBER: Spelling<number> = { write: String, read: natural };

function pair<T>(
  write: (value: T) => Range,
  read: (a: number, b: number) => T | undefined,
): Spelling<T | null> {
  return {
    write: (value) => (value ? write(value).join("_") : ""),
    read: (text) => {
      const numbers = naturals(text);
      return numbers.length === 2 ? read(numbers[0], numbers[1]) : undefined;
    },
  };
}

const SPELLINGS: { [Name in keyof State]: Spelling<State[Name]> } = {
  event: TEXT,
  weight: TEXT,
  process: TEXT,
  thread: TEXT,
  stacks: TEXT,
  range: pair<Range>(
    (range) => range,
    (start, end) => (start < end ? [start, end] : undefined),
  ),
  side: { write: (side) => side, read: (text) => (text === "before" || text === "after" ? text : undefined) },
  bottomUp: FLAG,
  flame: FLAG,
  fold: FLAG,
  inlined: FLAG,
  threads: FLAG,
  expanded: { write: (subjects) => subjects.join("_"), read: naturals },
  zoom: pair<PathKey>(
    ({ depth, hash }) => [depth, hash >>> 0],
    (depth, hash) => ({ depth, hash: hash | 0 }),
  ),
  row: NUMBER,
  search: TEXT,
  selected: NUMBER,
};

const NAMES = Object.keys(SPELLINGS) as (keyof State)[];

function spell<Name extends keyof State>(state: Pick<State, Name>, name: Name): string {
  return SPELLINGS[name].write(state[name]);
}

/** Names only what differs from `initial`. */
export function toFragment(state: State, initial: State): string {
  const changed = NAMES.filter((name) => spell(state, name) !== spell(initial, name));
  return new URLSearchParams(changed.map((name) => [name, spell(state, name)])).toString();
}

/** Values that equal those of `current` stay the same objects, so that nothing is computed again. */
export function fromFragment(fragment: string, initial: State, current: State): State {
  const given = new URLSearchParams(fragment);
  const entries = NAMES.map((name) => {
    const text = given.get(name) ?? spell(initial, name);
    return [
      name,
      text === spell(current, name) ? current[name] : (SPELLINGS[name].read(text) ?? initial[name]),
    ];
  });
  return Object.fromEntries(entries) as State;
}
