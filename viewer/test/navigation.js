// Zooming, folding, the keyboard and the browser's history.
import assert from "node:assert/strict";
import { it } from "node:test";
import { PHONE, eventually, withPage } from "./browser.js";
import { page, textFile } from "./files.js";

const ALL = ["all", "main", "parse", "emit", "lex", "copy", "copy"];
const compiler = () => page(textFile("main;parse;lex 40\nmain;parse;copy 20\nmain;emit;copy 30\nmain 10\n"));
const crumbs = (tab) => tab.page.locator(".crumbs button").allInnerTexts();

export function navigationTests() {
  it("zooms by click and by breadcrumb; Back, Forward and reloading keep the view", () =>
    withPage(compiler(), async (tab) => {
      const zoomed = ["all", "main", "emit", "copy"];
      assert.deepEqual(await tab.labels(), ALL);
      await tab.clickBox("emit");
      assert.deepEqual(await tab.labels(), zoomed);
      assert.deepEqual(await crumbs(tab), ["all", "main", "emit"]);
      await tab.page.goBack();
      assert.deepEqual(await tab.labels(), ALL);
      await tab.page.goForward();
      await tab.page.reload();
      assert.deepEqual(await tab.labels(), zoomed);
      await tab.page.locator(".crumbs button").nth(1).click();
      assert.deepEqual(await tab.labels(), ALL);
    }));

  it("draws flame or icicle, top-down or bottom-up", () =>
    withPage(compiler(), async (tab) => {
      const rootIsAbove = async () => (await tab.placeOf("all"))[1] < (await tab.placeOf("lex"))[1];
      assert.ok(await rootIsAbove());
      await tab.press("Flame");
      assert.ok(!(await rootIsAbove()));
      await tab.press("Bottom-up");
      assert.match(await tab.tooltipOf("copy"), /Total 50 samples \(50.0%\)/);
      await tab.clickBox("copy");
      assert.deepEqual(await tab.labels(), ["all", "copy", "emit", "parse", "main", "main"]);
    }));

  it("expands a recursion by a click, and folds it by its count", () =>
    withPage(page(textFile(`main;${"ping;pong;".repeat(4)}leaf 1\n`)), async (tab) => {
      const folded = ["all", "main", "×4", "ping → pong", "leaf"];
      const frames = [...Array(4).fill(["ping", "pong"]).flat(), "leaf"];
      assert.deepEqual(await tab.labels(), folded);
      await tab.clickBox("ping → pong");
      assert.deepEqual(await tab.labels(), ["all", "main", "×4", ...frames]);
      await tab.clickBox("×4");
      assert.deepEqual(await tab.labels(), folded);
      await tab.press("Fold recursion");
      assert.deepEqual(await tab.labels(), ["all", "main", ...frames]);
    }));

  it("moves, zooms and searches by keys", () =>
    withPage(compiler(), async (tab) => {
      const after = async (...keys) => {
        for (const key of keys) await tab.page.keyboard.press(key);
        return tab.text(".status");
      };
      await tab.drawn();
      assert.equal(await after("ArrowDown", "ArrowDown", "ArrowDown"), "parse 60 samples (60.0%)");
      assert.equal(await after("ArrowRight", "ArrowRight", "Enter", "End"), "copy 30 samples (30.0%)");
      assert.deepEqual(await crumbs(tab), ["all", "main", "emit"]);
      assert.equal(await after("Backspace", "ArrowUp"), "all 100 samples (100%)");
      assert.equal(await after("/", "c", "o", "Enter"), "copy 30 samples (30.0%)");
      assert.equal(await after("ArrowDown", "n"), "copy 20 samples (20.0%)");
      await after("Escape", "Escape");
      assert.deepEqual(await crumbs(tab), ["all"]);
      assert.equal(await tab.page.getByRole("searchbox").inputValue(), "");
    }));

  it("follows the system's theme", () =>
    withPage(compiler(), async (tab) => {
      const corner = async () => {
        await tab.drawn();
        return tab.page.$eval(
          ".graph canvas",
          (canvas) => canvas.getContext("2d").getImageData(5, 300, 1, 1).data[0],
        );
      };
      await tab.page.emulateMedia({ colorScheme: "dark" });
      await eventually(async () => assert.ok((await corner()) < 50));
      await tab.page.emulateMedia({ colorScheme: "light" });
      await eventually(async () => assert.equal(await corner(), 255));
    }));

  it("fits a phone, and zooms at a touch", () =>
    withPage(
      compiler(),
      async (tab) => {
        await tab.page.touchscreen.tap(...(await tab.placeOf("emit")));
        await eventually(async () => assert.equal(await tab.text(".status"), "emit 30 samples (30.0%)"));
        await tab.press("Functions");
        await tab.expectTable("Callees", [["copy", "30 samples (30.0%)"]]);
        assert.equal(await tab.page.evaluate(() => document.body.scrollWidth), PHONE.viewport.width);
      },
      { device: PHONE },
    ));
}
