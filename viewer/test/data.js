// The trees, against plain computations on lists of stacks.
import assert from "node:assert/strict";
import { it } from "node:test";
import { foldedFile, page, recording, seeded, tangledStacks, textFile } from "./files.js";
import { load, ownWeights, viewer } from "./modules.js";

const repeated = (text, times) => Array(times).fill(text).join(";");

function tally(keys) {
  const counts = {};
  for (const key of keys) counts[key] = (counts[key] ?? 0) + 1;
  return counts;
}

function foldedPaths(...lines) {
  const { profile, folded } = load(page(foldedFile(lines.map((line) => line.split(";")))));
  return ownWeights(profile, folded());
}

let tangles;
function forTangles(check) {
  tangles ??= Array.from({ length: 12 }, (_, seed) => {
    const stacks = tangledStacks(seeded(seed), 60, 40);
    return { stacks, ...load(page(foldedFile(stacks))) };
  });
  tangles.forEach(check);
}

// The matrices of Machado, Oliveira and Fernandes (2009), on linear RGB.
const VISIONS = {
  normal: [1, 0, 0, 0, 1, 0, 0, 0, 1],
  protanopia: [0.152, 1.053, -0.205, 0.115, 0.786, 0.099, -0.004, -0.048, 1.052],
  deuteranopia: [0.367, 0.861, -0.228, 0.28, 0.673, 0.047, -0.012, 0.043, 0.969],
  tritanopia: [1.256, -0.077, -0.179, -0.078, 0.931, 0.148, 0.005, 0.691, 0.304],
};
const TO_WHITE_RELATIVE_XYZ = [0.434, 0.376, 0.19, 0.213, 0.715, 0.072, 0.018, 0.109, 0.873];

const times = (matrix, [r, g, b]) =>
  [0, 3, 6].map((i) => matrix[i] * r + matrix[i + 1] * g + matrix[i + 2] * b);

function xyz(colour, vision = VISIONS.normal) {
  const linear = [16, 8, 0].map((shift) => ((((colour >> shift) & 255) / 255 + 0.055) / 1.055) ** 2.4);
  return times(TO_WHITE_RELATIVE_XYZ, times(vision, linear));
}

function labDistance(first, second, vision) {
  const lab = (colour) => {
    const [x, y, z] = xyz(colour, vision).map(Math.cbrt);
    return [116 * y, 500 * (x - y), 200 * (y - z)];
  };
  return Math.hypot(...lab(first).map((value, i) => value - lab(second)[i]));
}

export function dataTests() {
  it("holds every stack with its weight", () => {
    forTangles(({ stacks, profile, calls }) =>
      assert.deepEqual(ownWeights(profile, calls), tally(stacks.map((stack) => stack.join(";")))),
    );
    const { profile, calls } = load(page(textFile("a 0.25\nb 900719925474099\nc 3\n")));
    assert.deepEqual(ownWeights(profile, calls), { a: 0.25, b: 900719925474099, c: 3 });
  });

  it("counts a stack once for a function, a caller and a callee", () => {
    forTangles(({ stacks, profile, calls }) => {
      const total = viewer.accumulate(calls, calls.self);
      const byName = (rows) =>
        Object.fromEntries(rows.map((row) => [profile.subjects[row.subject].name, row.total.all]));
      const once = (pick) => tally(stacks.flatMap((stack) => [...new Set(stack.filter(pick))]));
      const a = profile.subjects.findIndex(({ name }) => name === "a");
      assert.deepEqual(byName(viewer.functionRows(profile, calls, total)), once(Boolean));
      for (const [kind, step] of Object.entries({ callers: 1, callees: -1 })) {
        const expected = once((_, i, stack) => stack[i + step] === "a");
        assert.deepEqual(byName(viewer.relatives(profile, calls, total, a, kind)), expected);
      }
    });
  });

  it("merges a call that is only sometimes inlined, and marks it by the majority", () => {
    const inlined = (name) => ({ stack: ["main", { name, kind: "inlined" }] });
    const called = (name) => ({ stack: ["main", name] });
    const samples = [called("f"), inlined("f"), inlined("f"), inlined("g"), called("g"), called("g")];
    const { profile, calls, folded } = load(page(recording(samples)));
    for (const tree of [calls, folded(), viewer.invert(calls, null, 0)]) {
      const symbols = [...tree.symbol.subarray(0, tree.size)];
      const names = symbols.map((symbol) => profile.subjects[symbol >> 1].name + (symbol & 1));
      assert.deepEqual(
        names.filter((name) => name.length === 2),
        ["f1", "g0"],
      );
    }
  });

  it("turns stacks round for the bottom-up view", () => {
    forTangles(({ stacks, profile, calls }) => {
      const expected = tally(stacks.map((stack) => [...stack].reverse().join(";")));
      assert.deepEqual(ownWeights(profile, viewer.invert(calls, null, 0)), expected);
    });
  });

  it("marks the callers of a sliver as omitted, until it is zoomed to", () => {
    const { profile, calls } = load(page(textFile("main;hot 1000000\nmain;middle;cold 1\n")));
    const omitted = 2 * (profile.subjects.length - 1);
    const layout = new viewer.Layout(viewer.invert(calls, null, omitted), "both");
    assert.equal(ownWeights(profile, layout.tree)["cold;[zoom in to see the callers]"], 1);
    const zoom = layout.keyOf(layout.nodeAt(1, 1000000.5));
    assert.equal(ownWeights(profile, viewer.invert(calls, zoom, omitted))["cold;middle;main"], 1);
  });

  it("lays each box inside its parent, and finds it by its place and by its key", () => {
    forTangles(({ stacks, calls }) => {
      const layout = new viewer.Layout(calls, "both");
      const { x, width, depth } = layout;
      for (let node = 1; node < calls.size; node++) {
        const parent = calls.parent[node];
        assert.ok(x[node] >= x[parent] && x[node] + width[node] <= x[parent] + width[parent]);
        assert.equal(layout.nodeAt(depth[node], x[node] + width[node] / 2), node);
        assert.equal(layout.find(layout.keyOf(node)), node);
        assert.equal(
          layout.reach(0, depth[node]),
          stacks.filter((stack) => stack.length >= depth[node]).length,
        );
      }
    });
  });

  it("folds recursions of any depth into one row", () => {
    const direct = [1, 2, 7, 50].map((laps) => `main;${repeated("f", laps)};leaf`);
    assert.deepEqual(foldedPaths(...direct), { "main;f*50;leaf": 4 });
    const mutual = `main;${repeated("a;b", 9)}`;
    assert.deepEqual(foldedPaths(`${mutual};leaf`, `${mutual};a;leaf`, mutual, "main;a"), {
      "main;a*10;leaf": 2,
      "main;a*10;b": 1,
      "main;a*10": 1,
    });
    assert.deepEqual(foldedPaths("main;a;b;a;c;a;c;a;b;a;b;a;c;a;leaf"), { "main;a*7;leaf": 1 });
  });

  it("does not take an interpreter or a function met twice for recursion", () => {
    for (const path of ["main;eval;one;eval;two;eval;three;eval;four", "main;put;put", "run;x;y;run;x;y"]) {
      assert.deepEqual(foldedPaths(path), { [path]: 1 });
    }
  });

  it("does not let a small recursion swallow its large caller", () => {
    const paths = foldedPaths("eval;add", "eval;add", `eval;${repeated("sort;eval", 4)}`);
    assert.deepEqual(paths, { "eval;add": 2, "eval;sort*4;eval": 1 });
  });

  it("keeps the leaf of every stack when it folds", () => {
    forTangles(({ stacks, profile, folded }) => {
      const leaves = Object.entries(ownWeights(profile, folded())).flatMap(([path, weight]) =>
        Array(weight).fill(/(\w+)(\*\d+)?$/.exec(path)[1]),
      );
      assert.deepEqual(tally(leaves), tally(stacks.map((stack) => stack.at(-1))));
    });
  });

  it("spells any state in the fragment, and ignores nonsense there", () => {
    const initial = viewer.initialState(true);
    const zoom = { depth: 100000, hash: -5 };
    const state = {
      ...initial,
      search: "a&b=#%é",
      zoom,
      range: [0, 7],
      expanded: [3, 4],
      fold: false,
      row: 0,
    };
    assert.equal(viewer.toFragment(initial, initial), "");
    assert.deepEqual(viewer.fromFragment(viewer.toFragment(state, initial), initial, initial), state);
    assert.deepEqual(viewer.fromFragment("zoom=x&range=9_1&row=-1&side=up&%=%", initial, state), initial);
  });

  it("shortens the names of each language", () => {
    const cases = [
      ["std::vector<std::pair<int, int> >::push_back(int const&) const", "vector::push_back", "push_back"],
      ["ns::T<int>::operator<<(int)", "T::operator<<", "operator<<"],
      ["ns::(anonymous namespace)::T::operator()(int)", "T::operator()", "operator()"],
      ["java/util/HashMap.<init>", "HashMap.<init>", "<init>"],
      ["encoding/json.(*decodeState).value", "(*decodeState).value", "value"],
      ["run (app/main.py:12)", "run (app/main.py:12)", "run (app/main.py:12)"],
      ["geo::Box::scale(int) const (box.cc)", "Box::scale(int) const (box.cc)", "scale(int) const (box.cc)"],
      ["libc.so.6+0x2724a", "libc.so.6+0x2724a", "0x2724a"],
      ["Lio/netty/Loop;.run(I)Ljava/lang/Object;", "Loop;.run", "run"],
      ["walk.isra.0", "walk.isra.0", "walk.isra.0"],
    ];
    for (const [name, ...expected] of cases) assert.deepEqual(viewer.shortForms(name).slice(2), expected);
  });

  it("has colours that colour-blind eyes tell apart, under legible text", () => {
    const spares = ["a", "b", "c", "d", "e"]; // These kinds take each of the spare colours.
    const stack = spares.map((kind) => ({ name: kind, kind }));
    const { styles } = load(page(recording([{ stack }]))).profile;
    const others = ["java", "python", "javascript", "go", "jit", "truncated", "sleeping", "runnable"];
    others.push(...spares.map((kind) => `kind:${kind}`));
    const pairs = others.flatMap((other) => ["native", "kernel"].map((name) => [name, other]));
    pairs.push(["native", "kernel"], ["sleeping", "runnable"], ["grew", "shrank"]);
    const faults = [];
    for (const [theme, text] of Object.entries({ light: 0x1c1f24, dark: 0xf1f2f4 })) {
      for (const [vision, matrix] of Object.entries(VISIONS)) {
        for (const pair of pairs) {
          const distance = labDistance(...pair.map((name) => styles.get(name)[theme]), matrix);
          if (distance < 12) faults.push(`${pair} in ${theme} with ${vision}: ${distance.toFixed(1)}`);
        }
      }
      for (const style of styles.values()) {
        const [darker, lighter] = [text, style[theme]]
          .map((colour) => xyz(colour)[1] + 0.05)
          .sort((a, b) => a - b);
        if (lighter / darker < 4.5) faults.push(`text on ${style.name} in ${theme}`);
      }
    }
    assert.deepEqual(faults, []);
  });
}
