// What a width can stand for: an event's count or its own quantity, or wall-clock time.
import type { Profile, ProfileEvent, Track } from "./profile";

export interface Measure {
  events: ProfileEvent[];
  byValue: boolean;
  unit: ProfileEvent["unit"];
  /** What is counted, or the quantity's name: "samples", "time". */
  noun: string;
}

export interface View {
  id: string;
  label: string;
  /** The default one first. */
  measures: Measure[];
}

const COUNT_NOUNS = { sampled: "samples", traced: "hits", "off-cpu": "waits", calls: "calls" };
const VALUE_NOUNS = { count: "events", nanoseconds: "time", bytes: "bytes" };

export const weightsOf = (track: Track, measure: Measure): Float64Array =>
  measure.byValue ? track.value : track.count;

function valueMeasure(events: ProfileEvent[]): Measure {
  return { events, byValue: true, unit: events[0].unit, noun: VALUE_NOUNS[events[0].unit] };
}

function measuresOf(profile: Profile, event: ProfileEvent): Measure[] {
  const count: Measure = { events: [event], byValue: false, unit: "count", noun: COUNT_NOUNS[event.kind] };
  const value = valueMeasure([event]);
  // The values of two inputs need not be comparable.
  if (profile.isDiff) return [event.byValue ? value : count];
  if (event.byValue) return [value, count];
  const tellsMore = (track: Track): boolean =>
    track.event === event && track.value.some((each, i) => each !== 0 && each !== track.count[i]);
  return profile.tracks.some(tellsMore) ? [count, value] : [count];
}

export function viewsOf(profile: Profile): View[] {
  const waits = profile.events.find((event) => event.kind === "off-cpu");
  const clock = profile.events.find((event) => event.kind === "sampled" && event.unit === "nanoseconds");
  const views = profile.events.map((event) => ({
    id: event.name,
    label: event === waits ? "Off-CPU" : waits && event === clock ? "On-CPU" : event.name,
    measures: measuresOf(profile, event),
  }));
  if (waits && clock) {
    views.push({ id: "wall-clock", label: "Wall-clock", measures: [valueMeasure([clock, waits])] });
  }
  return views;
}
