// Kinds of frame that the program has no table for. Their names come from the recording.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { it } from "node:test";
import { withPage } from "./browser.js";
import { NO_RULE, PROGRAM, draw, page, recording, rootward } from "./files.js";
import { load } from "./modules.js";

const KINDS = ["toy", "thread", "constructor", "</script><b>&"];

const recordingOf = (kinds) =>
  recording([
    { stack: ["main", ...kinds.map((kind, i) => ({ name: `f${i}`, kind }))] },
    { stack: ["orphan"], end: NO_RULE },
  ]);

export function kindTests() {
  it("are in the page's legend under their own names", () =>
    withPage(page(recordingOf(KINDS)), async (tab) => {
      assert.equal(await tab.text(".legend"), `Native ${KINDS.join(" ")} Truncated`);
      assert.match(await tab.tooltipOf("f0"), /toy · program/);
    }));

  it("are functions whatever they are called, and keep their colours in any profile", () => {
    const subjectsOf = (kinds) =>
      load(page(recordingOf(kinds))).profile.subjects.filter(({ name }) => /^f\d$/.test(name));
    const subjects = subjectsOf(KINDS);
    assert.deepEqual(
      subjects.map(({ role, style }) => [role, style.label]),
      KINDS.map((kind) => ["function", kind]),
    );
    assert.deepEqual(subjectsOf([...KINDS].reverse()).at(-1).style, subjects[0].style);
  });

  it("are text in the picture's legend", () => {
    const picture = readFileSync(draw(".svg", "flame", recordingOf(KINDS)), "utf8");
    const texts = [...picture.matchAll(/<text[^>]*>([^<]*)<\/text>/g)].map(([, text]) => text);
    const legend = ["Native", "toy", "thread", "constructor", "&lt;/script&gt;&lt;b&gt;&amp;", "Truncated"];
    assert.deepEqual(texts.slice(-legend.length), legend);
  });

  it("are categories in the Firefox Profiler", () => {
    const path = draw(".json", "export", "--format", "firefox", recordingOf(KINDS));
    const { meta, shared } = JSON.parse(readFileSync(path, "utf8"));
    const categoryOf = (name) => {
      const frame = shared.funcTable.name.indexOf(shared.stringArray.indexOf(name));
      return meta.categories[shared.frameTable.category[frame]].name;
    };
    const names = ["main", "f0", "f1", "f2", "f3", "[truncated: no-rule]"];
    assert.deepEqual(names.map(categoryOf), ["Native", ...KINDS, "Truncated"]);
  });

  it("are said to be left out of a format that has no room for their names", () => {
    const noteOf = (kinds) =>
      spawnSync(PROGRAM, ["export", "--format", "script", recordingOf(kinds), "-o", "-"]).stderr.toString();
    assert.match(noteOf(["toy"]), /leaves out the names of some frame kinds/);
    assert.doesNotMatch(noteOf(["python"]), /frame kinds/);
  });

  it("are named in a report's JSON", () => {
    const { functions } = JSON.parse(rootward("report", "--json", recordingOf(KINDS)));
    assert.equal(functions.find(({ name }) => name === "f3").kind, KINDS[3]);
  });
}
