// The page's own modules, for tests that need no browser.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { inflateSync } from "node:zlib";
import { buildSync } from "esbuild";

const NAMES = "functions invert lanes layout measure payload recursion selection tree"
  .split(" ")
  .map((name) => `data/${name}`)
  .concat("format", "names", "state");

const { outputFiles } = buildSync({
  stdin: {
    contents: NAMES.map((name) => `export * from "./${name}";`).join(""),
    resolveDir: fileURLToPath(new URL("../src", import.meta.url)),
  },
  bundle: true,
  format: "esm",
  write: false,
});
export const viewer = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);

/** The profile in a page, and its tree of calls. */
export function load(path) {
  const [, base64] = /<script id="payload"[^>]*>([^<]*)/.exec(readFileSync(path, "latin1"));
  const profile = viewer.decodeProfile(inflateSync(Buffer.from(base64, "base64")));
  const state = viewer.initialState(true);
  const selection = viewer.select(profile, viewer.viewsOf(profile)[0].measures[0], state);
  const calls = viewer.callTree(profile, selection, state);
  const folded = () => viewer.fold(calls, viewer.findRecursions(calls, profile.subjects.length), new Set());
  return { profile, calls, folded };
}

/** Maps each path that has weight of its own, as "main;f", to that weight. */
export function ownWeights(profile, tree) {
  const paths = [""];
  const weights = {};
  for (let node = 1; node < tree.size; node++) {
    const laps = tree.recursions.get(node)?.laps;
    const name = profile.subjects[tree.symbol[node] >> 1].name + (laps ? `*${laps}` : "");
    paths[node] = tree.parent[node] === 0 ? name : `${paths[tree.parent[node]]};${name}`;
    if (tree.self.all[node] > 0) weights[paths[node]] = tree.self.all[node];
  }
  return weights;
}
