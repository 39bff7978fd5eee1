// Decodes what src/output/flame/payload.cc encodes, in the same order.
import { EVENT_KINDS, UNITS } from "./profile";
import type { Input, Locations, Profile, ProfileEvent, Style, Subject, Thread, Track } from "./profile";
import { Reader } from "./reader";

const ROLES: Partial<Record<string, Subject["role"]>> = {
  thread: "thread",
  truncated: "truncated",
  sleeping: "wait",
  runnable: "wait",
};

export function decodeProfile(bytes: Uint8Array): Profile {
  const read = new Reader(bytes);
  const title = read.text();
  const expandRecursion = read.number() === 1;
  const styles = read.list(() => ({
    name: read.text(),
    label: read.text(),
    light: read.number(),
    dark: read.number(),
  }));
  const inputs = read.list(() => readInput(read));
  const events = read.list(() => ({
    name: read.text(),
    kind: EVENT_KINDS[read.number()],
    unit: UNITS[read.number()],
    byValue: read.number() === 1,
  }));
  const threads = read.list(() => ({
    pid: read.signed(),
    tid: read.signed(),
    comm: read.text(),
    host: read.text(),
  }));
  const strings = read.list(() => read.text());
  return {
    title,
    expandRecursion,
    styles: new Map(styles.map((style) => [style.name, style])),
    inputs,
    isDiff: inputs.length === 2,
    events,
    subjects: readSubjects(read, strings, styles),
    locations: readLocations(read, strings),
    stacks: readStacks(read),
    tracks: read.list(() => readTrack(read, events, threads)),
  };
}

function readInput(read: Reader): Input {
  return {
    name: read.text(),
    shares: read.text(),
    samples: read.number(),
    whole: read.number(),
    joined: read.number(),
    kernelOnly: read.number(),
    unverified: read.number(),
    maxDepth: read.number(),
    lost: read.number(),
    span: read.number(),
    resolution: read.number(),
    truncations: read.list(() => ({
      marker: read.text(),
      cause: read.text(),
      remedy: read.text(),
      samples: read.number(),
    })),
    properties: read.list(() => [read.text(), read.text()]),
    notes: read.list(() => read.text()),
  };
}

function readSubjects(read: Reader, strings: string[], styles: Style[]): Subject[] {
  const subjects = read.list((): Subject => {
    const name = strings[read.number()];
    const module = strings[read.number()];
    const style = styles[read.number()];
    return { name, module, style, role: ROLES[style.name] ?? "function" };
  });
  subjects.push({ ...subjects[0], name: "[zoom in to see the callers]", role: "omitted" });
  return subjects;
}

function readLocations(read: Reader, strings: string[]): Locations {
  const count = read.number();
  const locations: Locations = { symbol: new Int32Array(count), file: [], line: new Float64Array(count) };
  for (let location = 0; location < count; location++) {
    locations.symbol[location] = read.number();
    locations.file.push(strings[read.number()]);
    locations.line[location] = read.number();
  }
  return locations;
}

function readStacks(read: Reader): Profile["stacks"] {
  const size = read.number();
  const parent = read.column(new Int32Array(size));
  for (let node = 0; node < size; node++) parent[node] = node - parent[node];
  return { size, parent, location: read.column(new Int32Array(size)) };
}

function readTrack(read: Reader, events: ProfileEvent[], threads: Thread[]): Track {
  const input = read.number();
  const event = events[read.number()];
  const thread = threads[read.number()];
  const length = read.number();
  const time = read.column(new Float64Array(length));
  for (let i = 1; i < length; i++) time[i] += time[i - 1];
  return {
    input,
    event,
    thread,
    time,
    duration: read.column(new Float64Array(length)),
    node: read.column(new Int32Array(length)),
    stackClass: read.column(new Uint8Array(length)),
    count: read.weights(length),
    value: read.weights(length),
  };
}
