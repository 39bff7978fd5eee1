// Times a page in Chromium, for bench/suite_flame.py, and prints JSON.
//
//   node timings.js FLAME_PAGE [SPEEDSCOPE_PAGE PROFILE_FOR_SPEEDSCOPE]
import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { pathToFileURL } from "node:url";
import { launchChromium } from "./chromium.js";

const [ours, speedscope, profile] = process.argv.slice(2);

/** Runs in the page. Marks each animation frame that labels a box, and notes the time of the first. */
function instrument() {
  const prototype = CanvasRenderingContext2D.prototype;
  const { fillText } = prototype;
  let labelled = null;
  prototype.fillText = function (text, ...place) {
    // Times on an axis, and the names of the timeline's lanes, come before the graph.
    if (/^[a-z_]/i.test(text) && !this.canvas.closest(".timeline")) labelled = this;
    fillText.call(this, text, ...place);
  };
  const request = window.requestAnimationFrame;
  window.requestAnimationFrame = (callback) =>
    request((time) => {
      labelled = null;
      callback(time);
      if (!labelled) return;
      // Reading a pixel has the browser carry out the drawing now.
      labelled.getImageData(0, 0, 1, 1);
      window.first_ms ??= performance.now();
      console.timeStamp("drawn");
    });
}

async function open(browser, url) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.addInitScript(instrument);
  await page.goto(url, { timeout: 300_000 });
  const first = await page.waitForFunction(() => window.first_ms, null, { polling: 200, timeout: 300_000 });
  return { page, first: await first.jsonValue() };
}

async function firstDraw(browser, url) {
  const { page, first } = await open(browser, url);
  await page.close();
  return first;
}

/** The CPU milliseconds of each marked frame in a trace. */
function frameTimes(trace) {
  const { traceEvents } = JSON.parse(trace);
  const marks = traceEvents.filter(({ name }) => name === "TimeStamp");
  return traceEvents
    .filter(
      ({ name, ts, dur }) =>
        name === "FireAnimationFrame" && marks.some((mark) => mark.ts >= ts && mark.ts <= ts + dur),
    )
    .map(({ tdur }) => tdur / 1000);
}

/** The frames of scrolling, hovering, zooming in and out, and searching. */
async function redraws(browser, url) {
  const { page } = await open(browser, url);
  const pause = () => page.waitForTimeout(300);
  await pause();
  await browser.startTracing(page, { categories: ["devtools.timeline"] });
  for (let round = 0; round < 8; round++) {
    await page.mouse.move(40 + 110 * round, 300, { steps: 4 });
    await page.mouse.wheel(0, 100).then(pause);
    await page.mouse.wheel(0, -100).then(pause);
    await page.mouse.click(40 + 110 * round, 300).then(pause);
    await page.keyboard.press("Escape").then(pause);
  }
  await page.getByRole("searchbox").pressSequentially("alloc", { delay: 200 });
  const trace = await browser.stopTracing();
  await page.close();
  return frameTimes(trace);
}

/** As speedscope's own command opens a file: through a script that holds it in base64. */
function speedscopeUrl() {
  const call = [basename(profile), readFileSync(profile, "base64")].map((each) => JSON.stringify(each));
  writeFileSync(`${profile}.js`, `speedscope.loadFileFromBase64(${call})`);
  return `${pathToFileURL(speedscope)}#localProfilePath=${encodeURIComponent(profile)}.js&view=left-heavy`;
}

const browser = await launchChromium();
try {
  const url = String(pathToFileURL(ours));
  const timings = {
    first_ms: await firstDraw(browser, url),
    frames_ms: await redraws(browser, url),
    speedscope_first_ms: speedscope && (await firstDraw(browser, speedscopeUrl())),
  };
  console.log(JSON.stringify(timings));
} finally {
  await browser.close();
}
