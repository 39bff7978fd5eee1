// Makes profiles, and runs the built program on them.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const BUILD = fileURLToPath(new URL(`../../${process.env.ROOTWARD_BUILD ?? "build"}/`, import.meta.url));
const FOLDER = mkdtempSync(join(tmpdir(), "rootward-viewer-"));
let files = 0;

// The numbers that recordings store.
export const EVENTS = {
  cpu: ["cpu-clock", 0, 1],
  offCpu: ["off-cpu", 2, 1],
  malloc: ["uprobe:libc:malloc", 1, 2],
  calls: ["calls", 3, 1],
};
export const [WHOLE, NO_RULE, NOT_SAMPLED] = [0, 3, 21];
export const [JOINED, RUNNABLE] = [1, 4];

export const START = 5e9;
export const MILLISECOND = 1e6;

export const removeFiles = () => rmSync(FOLDER, { recursive: true });
const newPath = (suffix) => join(FOLDER, `${++files}${suffix}`);

export const PROGRAM = join(BUILD, "rootward");

export function rootward(...words) {
  return execFileSync(PROGRAM, words, {
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: 2 ** 28,
  });
}

/** Each character of `text` is one byte. */
export function textFile(text, suffix = ".folded") {
  const path = newPath(suffix);
  writeFileSync(path, text, "latin1");
  return path;
}

/** A frame is a name, or { name, kind, file, line }. Samples are 1 ms apart unless they have times. */
export function recording(samples) {
  const frameFields = (frame) => {
    const { name = frame, kind = "native", file = "", line = 0 } = frame;
    return [kind, name, file, line];
  };
  const lines = samples.map((sample, i) => {
    const { event = EVENTS.cpu, pid = 10, tid = pid, comm = "program", end = WHOLE, flags = 0 } = sample;
    const { time = START + i * MILLISECOND, count = 1, value = MILLISECOND, duration = 0, stack } = sample;
    const fields = [...event, pid, tid, comm, time, count, value, duration, end, flags];
    return [...fields, ...stack.flatMap(frameFields)].join("\t");
  });
  const path = newPath(".data");
  execFileSync(join(BUILD, "tools", "flame_fixture"), [textFile(lines.join("\n"), ".txt"), path]);
  return path;
}

/** Runs `flame` or `diff`, and gives the path of what it drew. */
export function draw(suffix, ...words) {
  const path = newPath(suffix);
  rootward(...words, "-o", path);
  return path;
}

export const page = (...words) => draw(".html", "flame", ...words);

/** Gives whole numbers below its argument, the same ones for a seed. */
export function seeded(seed) {
  let state = seed;
  return (below) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
}

/** Stacks of few functions, so that they recur in every way. */
export function tangledStacks(random, count, longest) {
  const names = "abcdefgh".slice(0, 2 + random(7));
  const stacks = [[]];
  while (stacks.length <= count) {
    const trunk = stacks[random(stacks.length)].slice(0, random(longest));
    const pick = () => (random(12) === 0 ? `rare${random(20)}` : names[random(names.length)]);
    stacks.push([...trunk, ...Array.from({ length: 1 + random(longest - trunk.length) }, pick)]);
  }
  return stacks.slice(1);
}

export const foldedFile = (stacks) => textFile(stacks.map((stack) => `${stack.join(";")} 1\n`).join(""));
