// Far past the height of any canvas, and far more nodes than pixels.
import assert from "node:assert/strict";
import { it } from "node:test";
import { eventually, withPage } from "./browser.js";
import { page, textFile } from "./files.js";

const DEPTH = 100_000;

export function depthTests() {
  it("opens 100,000 distinct frames at the hot end, and reaches any of them", () => {
    const trunk = Array.from({ length: DEPTH }, (_, i) => `f${i}`).join(";");
    return withPage(page(textFile(`${trunk};hot 70\n${trunk};warm 30\n`)), async (tab) => {
      assert.deepEqual((await tab.labels()).slice(-3), ["f99999", "hot", "warm"]);
      assert.ok((await tab.drawn()).rectangles < 100);
      assert.match(await tab.text(".position"), /100,002 of 100,002$/);

      await tab.page.locator(".minimap").click();
      assert.ok(Math.abs((await tab.labels())[0].slice(1) - DEPTH / 2) < 500);
      await tab.page.mouse.move(300, 300);
      await tab.page.mouse.wheel(0, -1e7);
      await eventually(async () => assert.equal((await tab.labels())[0], "all"));
      await tab.page.getByRole("searchbox").fill("^f77777$");
      await tab.page.keyboard.press("Enter");
      await tab.clickBox("f77778");
      await tab.page.reload();
      assert.ok((await tab.labels()).includes("f77778"));

      await tab.press("Bottom-up");
      assert.deepEqual((await tab.labels()).slice(0, 4), ["all", "hot", "warm", "f99999"]);
    });
  });

  it("folds a recursion 100,000 frames deep, and shows its end when expanded", () =>
    withPage(page(textFile(`main;${"a;b;".repeat(DEPTH / 2)}leaf 5\n`)), async (tab) => {
      assert.deepEqual(await tab.labels(), ["all", "main", "×50,000", "a → b", "leaf"]);
      await tab.clickBox("a → b");
      await tab.page.keyboard.press("End");
      assert.deepEqual((await tab.labels()).slice(-3), ["a", "b", "leaf"]);
    }));

  it("draws a million nodes with no more rectangles than there is room for", () => {
    const tail = Array.from({ length: 19 }, (_, i) => `step${i}`).join(";");
    const lines = Array.from({ length: 50_000 }, (_, i) => `group${i % 10};item${i};${tail} 1\n`);
    return withPage(page(textFile(lines.join(""))), async (tab) => {
      assert.ok((await tab.drawn()).rectangles < 12_000);
      await tab.page.getByRole("searchbox").fill("^item4999\\d$");
      assert.equal(await tab.text(".matched"), "Matched: 0.02%");
      await tab.page.keyboard.press("Enter");
      await tab.page.keyboard.press("Escape");
      await tab.page.keyboard.press("Enter");
      assert.deepEqual((await tab.labels()).slice(2), ["item49990", ...tail.split(";")]);
    });
  });
}
