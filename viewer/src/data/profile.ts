// The profile as the page holds it. Times are microseconds from the first sample.

/** A tree in typed arrays. Node 0 is the root, and parents come before their children. */
export interface Shape {
  size: number;
  parent: Int32Array;
}

export interface Style {
  name: string;
  label: string;
  light: number;
  dark: number;
}

interface Truncation {
  marker: string;
  cause: string;
  remedy: string;
  samples: number;
}

/** One recording, as `rootward info` describes it. */
export interface Input {
  name: string;
  shares: string;
  samples: number;
  whole: number;
  joined: number;
  kernelOnly: number;
  unverified: number;
  maxDepth: number;
  lost: number;
  /** 0 if the samples have no times. */
  span: number;
  /** How far apart samples that were added up may be. */
  resolution: number;
  truncations: Truncation[];
  properties: [string, string][];
  notes: string[];
}

export const EVENT_KINDS = ["sampled", "traced", "off-cpu", "calls"] as const;
export const UNITS = ["count", "nanoseconds", "bytes"] as const;
export const STACK_CLASSES = ["whole", "joined", "truncated"] as const;
/** The class of time in which no stack could be taken. */
export const NOT_SAMPLED = 4;

export interface ProfileEvent {
  name: string;
  kind: (typeof EVENT_KINDS)[number];
  unit: (typeof UNITS)[number];
  byValue: boolean;
}

export interface Thread {
  /** -1 if unknown, like tid. */
  pid: number;
  tid: number;
  comm: string;
  host: string;
}

/** What a row is named for. Subject 0 is the root. */
export interface Subject {
  name: string;
  module: string;
  style: Style;
  role: "function" | "thread" | "truncated" | "wait" | "omitted";
}

/** A symbol is a subject and whether it was inlined. */
export const subjectOf = (symbol: number): number => symbol >> 1;
export const isInlined = (symbol: number): boolean => (symbol & 1) === 1;

export interface Locations {
  symbol: Int32Array;
  file: string[];
  line: Float64Array;
}

/** The samples of one event and thread, in time order. */
export interface Track {
  input: number;
  event: ProfileEvent;
  thread: Thread;
  time: Float64Array;
  /** The weights are spread evenly over it. 0 for a sample that is taken in an instant. */
  duration: Float64Array;
  node: Int32Array;
  /** An index into STACK_CLASSES, or past its end. */
  stackClass: Uint8Array;
  count: Float64Array;
  value: Float64Array;
}

export interface Profile {
  title: string;
  expandRecursion: boolean;
  styles: Map<string, Style>;
  /** Two for a difference: before and after. */
  inputs: Input[];
  isDiff: boolean;
  events: ProfileEvent[];
  /** The last one stands for callers that a bottom-up tree has no room for. */
  subjects: Subject[];
  locations: Locations;
  /** Every stack, line by line. */
  stacks: Shape & { location: Int32Array };
  tracks: Track[];
}
