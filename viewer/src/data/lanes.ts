// The threads and processes of a profile, and their weight over time.
import { type Measure, weightsOf } from "./measure";
import { NOT_SAMPLED, type Thread, type Track } from "./profile";

/** The tracks of one thread or process. */
export interface Lane {
  key: string;
  /** What it was called while it did most. */
  comm: string;
  weight: number;
  tracks: Track[];
}

/** The heaviest first. */
export function lanesOf(tracks: Track[], measure: Measure, keyOf: (thread: Thread) => string): Lane[] {
  const weighed = tracks.map((track) => ({
    track,
    weight: weightsOf(track, measure).reduce((a, b) => a + b, 0),
  }));
  const lanes = new Map<string, Lane>();
  for (const { track, weight } of weighed.sort((a, b) => b.weight - a.weight)) {
    const key = keyOf(track.thread);
    const lane = lanes.get(key) ?? { key, comm: track.thread.comm, weight: 0, tracks: [] };
    lane.weight += weight;
    lane.tracks.push(track);
    lanes.set(key, lane);
  }
  return [...lanes.values()].sort((a, b) => b.weight - a.weight);
}

/** A process is named for its main thread, if that has samples. */
export function processName(lane: Lane): string {
  return lane.tracks.find(({ thread }) => thread.tid === thread.pid)?.thread.comm ?? lane.comm;
}

/** The weight in each of `count` equal slices of the time up to `span`. Time is spread over its length. */
export function histogram(tracks: Track[], measure: Measure, span: number, count: number): Float64Array {
  const bins = new Float64Array(count);
  const binsPerTick = count / span;
  for (const track of tracks) {
    const isClock = track.event.kind === "sampled" && measure.unit === "nanoseconds";
    weightsOf(track, measure).forEach((weight, i) => {
      // It is not known when the time that could not be sampled was spent.
      if (track.stackClass[i] === NOT_SAMPLED) return;
      const start = track.time[i] * binsPerTick;
      const length = binsPerTick * (isClock ? weight / 1000 : measure.byValue ? track.duration[i] : 0);
      if (length === 0) bins[Math.floor(start)] += weight;
      for (let bin = Math.floor(start); length > 0 && bin < Math.min(start + length, count); bin++) {
        bins[bin] += (weight * (Math.min(start + length, bin + 1) - Math.max(start, bin))) / length;
      }
    });
  }
  return bins;
}
