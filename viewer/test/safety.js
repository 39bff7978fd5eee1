// Whatever a name holds, it stays text; and there is a message where there is nothing to draw.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { it } from "node:test";
import { eventually, withPage } from "./browser.js";
import { draw, page, recording, textFile } from "./files.js";

const MARKUP = "</script><img src=x onerror=1>";
const TITLE = `</title>${MARKUP}&amp;`;
const TEMPLATE = `Long<${"std::pair<int, ".repeat(640)}int${">".repeat(640)}>::run()`;

// As bytes, and as they must read.
const NAMES = new Map([
  [MARKUP, MARKUP],
  ["<!--<script>]]>&lt;\"'", "<!--<script>]]>&lt;\"'"],
  ["bad\xff\xfebytes", "bad\ufffd\ufffdbytes"],
  [TEMPLATE, TEMPLATE],
]);

const awkward = (...more) =>
  recording(
    [...NAMES.keys(), ...more].map((name) => ({ comm: MARKUP, stack: [{ name, file: MARKUP, line: 1 }] })),
  );

export function safetyTests() {
  it("keeps names as text in the page", () =>
    withPage(page(awkward(), "--title", TITLE), async (tab) => {
      assert.equal(await tab.text("h1"), TITLE);
      assert.equal(await tab.page.title(), TITLE);
      assert.ok((await tab.labels()).includes("Long::run"));
      assert.ok((await tab.tooltipOf(MARKUP)).startsWith(MARKUP));
      await tab.page.keyboard.press("End");
      for (const name of NAMES.values()) {
        await eventually(async () => assert.equal(await tab.page.locator(".details h2").textContent(), name));
        await tab.page.keyboard.press("ArrowRight");
      }
      await tab.page.keyboard.press("Enter");
      await tab.page.locator(".quality").click();
      assert.equal(await tab.page.locator("img").count(), 0);
      assert.equal(await tab.page.locator("script").count(), 2);
    }));

  it("keeps names as text in the picture", () => {
    const path = draw(".svg", "flame", awkward("bell\x07\xef\xbf\xbf"), "--title", TITLE);
    return withPage(path, async (tab) => {
      const tags = await tab.page.evaluate(() =>
        [...document.querySelectorAll("*")].map((each) => each.localName),
      );
      assert.deepEqual([...new Set(tags)].sort(), ["g", "rect", "svg", "text", "title"]);
      const titles = await tab.page.$$eval("title", (all) =>
        all.map((each) => each.textContent.split(" (")[0]),
      );
      assert.deepEqual(titles, [TITLE, "all", MARKUP, ...NAMES.values(), "bell\ufffd\ufffd"]);
    });
  });

  it("says that a profile is empty", async () => {
    await withPage(page(recording([])), async (tab) =>
      assert.match(await tab.text(".message"), /has no samples/),
    );
    assert.match(readFileSync(draw(".svg", "flame", recording([])), "utf8"), /has no samples/);
  });

  it("says that a selection is empty, whatever the fragment asks for", () =>
    withPage(
      page(recording([{ stack: ["main"] }, { stack: ["main"] }])),
      async (tab) => {
        await tab.drawn();
        assert.match(await tab.text(".message"), /No samples match/);
        await tab.choose("Process", "");
        assert.deepEqual(await tab.labels(), ["all", "main", "program"]);
      },
      { fragment: "process=9&thread=x&event=x&zoom=5_5&row=999&selected=999&expanded=999&bottomUp=1" },
    ));

  it("says that a damaged page cannot be shown", () => {
    const html = readFileSync(page(textFile("main 1\n")), "latin1");
    const path = textFile(html.replace(/(id="payload".*?>.{40})[^<]*/, "$1"), ".html");
    return withPage(path, async (tab) => assert.match(await tab.text(".message"), /cannot be shown/));
  });
}
