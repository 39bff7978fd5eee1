// From the samples that the pickers and the timeline select to a tree of functions.
import { type Measure, weightsOf } from "./measure";
import { NOT_SAMPLED, STACK_CLASSES, isInlined, subjectOf } from "./profile";
import type { Profile, Thread, Track } from "./profile";
import { GrowingTree, type Tree, type Weights, accumulate, addWeight, zeroWeights } from "./tree";

export type Range = readonly [start: number, end: number];

/** An empty string or null lets everything through. */
export interface Filter {
  process: string;
  thread: string;
  stacks: string;
  range: Range | null;
}

/** Weights on the profile's stacks. */
export interface Selection {
  self: Weights;
  total: Weights;
}

/** Which rows there are besides real functions. */
export interface Detail {
  inlined: boolean;
  threads: boolean;
}

const JOINED = STACK_CLASSES.indexOf("joined");

/** A thread keeps its key when it is renamed. */
const onHost = (id: number, { host }: Thread): string => (host === "" ? String(id) : `${id} on ${host}`);
export const threadKey = (thread: Thread): string =>
  thread.tid >= 0 ? onHost(thread.tid, thread) : thread.comm;
export const processKey = (thread: Thread): string => onHost(thread.pid, thread);

export function tracksOf(profile: Profile, measure: Measure, process: string): Track[] {
  return profile.tracks.filter(
    ({ event, thread }) => measure.events.includes(event) && (!process || processKey(thread) === process),
  );
}

/** How much of a sample falls in the range: a wait or a call may straddle its ends. */
function shareInRange(time: number, duration: number, range: Range): number {
  if (duration === 0) return time >= range[0] && time < range[1] ? 1 : 0;
  return Math.max(0, Math.min(time + duration, range[1]) - Math.max(time, range[0])) / duration;
}

export function select(profile: Profile, measure: Measure, filter: Filter): Selection {
  const self = zeroWeights(profile.stacks.size);
  const wantedClass = STACK_CLASSES.findIndex((name) => name === filter.stacks);
  for (const track of tracksOf(profile, measure, filter.process)) {
    if (filter.thread && threadKey(track.thread) !== filter.thread) continue;
    const weights = weightsOf(track, measure);
    for (let i = 0; i < weights.length; i++) {
      if (wantedClass >= 0 && track.stackClass[i] !== wantedClass) continue;
      const share = filter.range ? shareInRange(track.time[i], track.duration[i], filter.range) : 1;
      // A part of a wait or a call still counts as one.
      const isDivisible = measure.byValue || track.stackClass[i] === NOT_SAMPLED;
      const weight = weights[i] * (isDivisible ? share : Math.ceil(share));
      self.all[track.node[i]] += weight;
      const isPart = profile.isDiff ? track.input === 1 : track.stackClass[i] === JOINED;
      if (isPart) self.part[track.node[i]] += weight;
    }
  }
  return { self, total: accumulate(profile.stacks, self) };
}

/** Merges the lines of each function, and leaves out what has no weight. */
export function callTree(profile: Profile, selection: Selection, detail: Detail): Tree {
  const { size, parent, location } = profile.stacks;
  const symbolOf = profile.locations.symbol.map((symbol) => {
    const isThread = profile.subjects[subjectOf(symbol)].role === "thread";
    return (isThread && !detail.threads) || (isInlined(symbol) && !detail.inlined) ? -1 : symbol;
  });
  const tree = new GrowingTree(size);
  const merged = new Int32Array(size);
  addWeight(tree.self, 0, selection.self, 0);
  for (let node = 1; node < size; node++) {
    const weight = selection.total.all[node];
    if (weight === 0) continue;
    const symbol = symbolOf[location[node]];
    merged[node] = symbol < 0 ? merged[parent[node]] : tree.child(merged[parent[node]], symbol, weight);
    addWeight(tree.self, merged[node], selection.self, node);
  }
  return tree;
}
