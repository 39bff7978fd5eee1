// Samples that last for a time, on the page and in `report --time`.
import assert from "node:assert/strict";
import { it } from "node:test";
import { EVENTS, MILLISECOND, NOT_SAMPLED, START, page, recording, rootward, seeded } from "./files.js";
import { load, ownWeights, viewer } from "./modules.js";

const lasting = (event, stack, start, length, value = length) => ({
  event,
  stack: stack.split(";"),
  time: START + start * MILLISECOND,
  duration: event === EVENTS.offCpu ? 0 : length * MILLISECOND,
  value: value * MILLISECOND,
});

/** Gives the page's and the report's self weights in a range, in milliseconds or as counts. */
function inRange(samples, ...filters) {
  const path = recording(samples);
  const { profile } = load(page(path, ...filters));
  return (start, end, weight = "value") => {
    const byValue = weight === "value";
    const scale = (amount) => Math.round((1000 * amount) / (byValue ? MILLISECOND : 1)) / 1000;
    const state = { ...viewer.initialState(true), range: [start * 1000, end * 1000], threads: false };
    const selection = viewer.select(profile, { events: profile.events, byValue }, state);
    const onPage = {};
    const tree = viewer.callTree(profile, selection, state);
    for (const [stack, own] of Object.entries(ownWeights(profile, tree))) {
      onPage[stack.replace(";[sleeping]", "").split(";").at(-1)] = scale(own);
    }
    const words = ["report", path, "--json", "--weight", weight, "--time", `${start}ms,${end}ms`, ...filters];
    const rows = JSON.parse(rootward(...words)).functions.filter((row) => row.self > 0);
    assert.deepEqual(onPage, Object.fromEntries(rows.map((row) => [row.name, scale(row.self)])));
    return onPage;
  };
}

export function rangeTests() {
  it("clip waits at both ends", () => {
    const weights = inRange([
      lasting(EVENTS.offCpu, "main;early", 0, 30),
      lasting(EVENTS.offCpu, "main;inside", 30, 10),
      lasting(EVENTS.offCpu, "main;late", 45, 100),
      { ...lasting(EVENTS.offCpu, "main;across", 0, 200), tid: 11 },
    ]);
    assert.deepEqual(weights(20, 50), { early: 10, inside: 10, late: 5, across: 30 });
    assert.deepEqual(weights(30, 50, "count"), { inside: 1, late: 1, across: 1 });
  });

  const calls = [
    lasting(EVENTS.calls, "main;parse;read", 20, 10),
    lasting(EVENTS.calls, "main;parse", 10, 30, 20),
    lasting(EVENTS.calls, "main;draw", 60, 30),
    lasting(EVENTS.calls, "main", 0, 100, 40),
  ];

  it("take the part of a call's own time that lies inside", () => {
    const weights = inRange(calls);
    assert.deepEqual(weights(25, 70), { read: 5, parse: 10, main: 20, draw: 10 });
    assert.deepEqual(weights(25, 70, "count"), { read: 1, parse: 1, main: 1, draw: 1 });
    const random = seeded(3);
    for (let round = 0; round < 10; round++) {
      const [start, end] = [random(50), 51 + random(50)];
      assert.equal(Object.values(weights(start, end)).reduce((a, b) => a + b), end - start);
    }
  });

  it("do not give a caller the time of a callee that a filter leaves out", () => {
    const words = ["--json", "--time", "25ms,70ms", "--ignore", "draw"];
    const { functions } = JSON.parse(rootward("report", recording(calls), ...words));
    assert.equal(functions.find(({ name }) => name === "main").self, 20 * MILLISECOND);
  });

  const unseen = { ...lasting(EVENTS.cpu, "[not sampled: kernel]", 0, 100, 90), end: NOT_SAMPLED, count: 90 };
  const seen = Array.from({ length: 10 }, (_, i) => lasting(EVENTS.cpu, "work", 10 * i + 5, 0, 1));
  const samples = [unseen, ...seen];

  it("take their share of the time that was not sampled", () => {
    assert.deepEqual(inRange(samples)(0, 50, "count"), { "[not sampled: kernel]": 45, work: 5 });
  });

  it("show the time that was not sampled in the shares, but not as a stack or on the timeline", () => {
    const { profile, calls } = load(page(recording(samples), "--weight", "count"));
    assert.deepEqual(ownWeights(profile, calls), { "program;[not sampled: kernel]": 90, "program;work": 10 });
    assert.equal(profile.inputs[0].shares, "100% whole; 90.0% of the time not sampled");
    const bins = viewer.histogram(profile.tracks, { events: profile.events }, profile.inputs[0].span, 10);
    assert.deepEqual([...bins], Array(10).fill(1));
    const table = rootward("report", recording(samples));
    assert.match(table, /100% whole; 90.0% of the time not sampled\n/);
    assert.match(table, /\n90.0% .* \[not sampled: kernel\]\n/);
  });
}
