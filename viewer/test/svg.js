import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { it } from "node:test";
import { draw, foldedFile, page, seeded, tangledStacks, textFile } from "./files.js";
import { load, viewer } from "./modules.js";

const BOX = /<g><title>([^<]*)<\/title><rect x="([\d.]+)" y="(\d+)" width="([\d.]+)"[^>]* fill="#(\w+)"/g;

function boxes(...words) {
  return [...readFileSync(draw(".svg", ...words), "utf8").matchAll(BOX)].map(
    ([, title, x, y, width, fill]) => ({
      title,
      x: Number(x),
      y: Number(y),
      width: Number(width),
      redness: parseInt(fill.slice(0, 2), 16) - parseInt(fill.slice(4), 16),
    }),
  );
}

export function svgTests() {
  it("stands each box on its caller, as wide as its share", () => {
    const [all, main, big, small] = boxes("flame", textFile("main;small 1\nmain;big 2\nmain 1\n"));
    assert.deepEqual([big.title, small.title], ["big (2 samples, 50.0%)", "small (1 sample, 25.0%)"]);
    assert.ok(all.y > main.y && main.y > big.y && big.y === small.y);
    assert.deepEqual([big.x - main.x, small.x - main.x, small.width + 1], [0, 588, 294]);
  });

  it("folds recursion as the page does", () => {
    for (let seed = 0; seed < 12; seed++) {
      const input = foldedFile(tangledStacks(seeded(seed), 60, 40));
      const { profile, folded } = load(page(input));
      const tree = folded();
      const expected = [...viewer.accumulate(tree, tree.self).all].map((weight, node) =>
        [tree.recursions.get(node)?.laps, profile.subjects[tree.symbol[node] >> 1].name, weight].join(),
      );
      const drawn = boxes("flame", input).map(({ title }) =>
        /^(?:×(\d+) )?(\w+).*\((\d+)/.exec(title).slice(1).join(),
      );
      assert.deepEqual(drawn.sort(), expected.sort());
    }
  });

  it("draws every frame of a recursion if asked", () => {
    const input = textFile(`${"f;".repeat(20_000)}leaf 1\n`);
    assert.equal(boxes("flame", input)[1].title, "×20,000 f (1 sample, 100%)");
    assert.equal(boxes("flame", input, "--expand-recursion").length, 20_002);
  });

  it("does not let one rare stack set its height", () => {
    const input = textFile("main;hot 999\nmain;a;b;c 1\n");
    assert.match(readFileSync(draw(".svg", "flame", input), "utf8"), /left out at the top: 2</);
    assert.equal(boxes("flame", input).length, 4);
    assert.equal(boxes("flame", input, "--expand-recursion").length, 6);
  });

  it("colours a difference, with what vanished", () => {
    const [all, added, gone] = boxes("diff", textFile("gone 10\n"), textFile("added 30\n"));
    assert.equal(gone.title, "gone (10 samples → 0 samples)");
    assert.ok(gone.redness < 0 && all.redness > 0 && added.redness > all.redness);
  });
}
