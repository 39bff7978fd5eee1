// Drives a page as a user would, and reads what it draws.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { launchChromium } from "./chromium.js";

const PATIENCE_MS = 60_000;
const LAPTOP = { viewport: { width: 1366, height: 800 } };
export const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true };

let browser;
const tabs = new Map();

export async function closeBrowser() {
  await (await browser)?.close();
}

/** Runs in the page: keeps the texts and counts the rectangles of the graph's last drawing. */
function spyOnGraph() {
  const prototype = CanvasRenderingContext2D.prototype;
  const spy = (method, note) => {
    const original = prototype[method];
    prototype[method] = function (...values) {
      if (this.canvas.matches(".graph .scroller canvas")) note(...values);
      return original.apply(this, values);
    };
  };
  spy("setTransform", () => (window.drawn = { labels: [], rectangles: 0 }));
  spy("fillText", (text, x, y) => window.drawn.labels.push({ text, x, y }));
  spy("fillRect", () => window.drawn.rectangles++);
}

/** Repeats `check` until it throws no more. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(30)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

class Tab {
  /** Errors, dialogs, and requests for anything but the page itself. */
  mishaps = [];

  constructor(page) {
    this.page = page;
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.mishaps.push(error.stack));
    page.on("console", (message) => message.type() === "error" && this.mishaps.push(message.text()));
    page.on("dialog", (dialog) => this.mishaps.push(dialog.message()) && dialog.dismiss());
    page.on("request", (request) => {
      const isOwn = request.isNavigationRequest() && request.frame() === page.mainFrame();
      if (!isOwn) this.mishaps.push(request.url());
    });
  }

  /** What the graph shows once it has been drawn anew. */
  async drawn() {
    await this.page.waitForFunction(() => window.drawn);
    return this.page.evaluate(async () => {
      for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
      return window.drawn;
    });
  }

  /** From the page itself: the driver hears of a change to the URL only a moment later. */
  fragment() {
    return this.page.evaluate(() => location.hash);
  }

  async labels() {
    return (await this.drawn()).labels.map(({ text }) => text);
  }

  async placeOf(text) {
    const { labels } = await this.drawn();
    const label = labels.find((each) => each.text === text);
    assert.ok(label, `no box says ${text}, only ${labels.map((each) => each.text)}`);
    const { x, y } = await this.page.locator(".graph .scroller").boundingBox();
    return [x + label.x + 2, y + label.y];
  }

  async clickBox(text) {
    await this.page.mouse.click(...(await this.placeOf(text)));
  }

  async tooltipOf(text) {
    await this.page.mouse.move(...(await this.placeOf(text)));
    return this.text(".tooltip");
  }

  press(name) {
    return this.page.getByRole("button", { name, exact: true }).click();
  }

  choose(picker, value) {
    return this.page.getByRole("combobox", { name: picker }).selectOption(value);
  }

  /** With runs of white space made one blank. */
  async text(selector) {
    return (await this.page.locator(selector).innerText()).replace(/\s+/g, " ");
  }

  /** Each row as its name and then its amounts in full. */
  table(name) {
    return this.page.$$eval(`table[aria-label="${name}"] tbody tr:not(.more)`, (rows) =>
      rows.map((row) => [...row.cells].map((cell) => cell.querySelector("button")?.title ?? cell.title)),
    );
  }

  expectTable(name, rows) {
    return eventually(async () => assert.deepEqual((await this.table(name)).sort(), [...rows].sort()));
  }
}

/** Opens a file for `use`. No test passes if the page meets an error or makes a request. */
export async function withPage(path, use, { device = LAPTOP, fragment = "" } = {}) {
  browser ??= launchChromium();
  if (!tabs.has(device)) {
    const context = await (await browser).newContext({ ...device, reducedMotion: "reduce" });
    await context.addInitScript(spyOnGraph);
    tabs.set(device, new Tab(await context.newPage()));
  }
  const tab = tabs.get(device);
  // The query makes it a new document even if the last test opened the same file.
  await tab.page.goto(`${pathToFileURL(path)}?${performance.now()}#${fragment}`);
  await tab.page.mouse.move(0, 0);
  await use(tab);
  assert.deepEqual(tab.mishaps.splice(0), []);
}
