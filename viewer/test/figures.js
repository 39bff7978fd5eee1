// The figures on the page, against `report --json` and against profiles known by construction.
import assert from "node:assert/strict";
import { it } from "node:test";
import { eventually, withPage } from "./browser.js";
import { EVENTS, JOINED, MILLISECOND, NO_RULE, RUNNABLE, START } from "./files.js";
import { draw, page, recording, rootward, seeded, tangledStacks, textFile } from "./files.js";

const report = (...words) => JSON.parse(rootward("report", "--json", ...words));
const samplesIn = (text) => Number(/^[\d,]+/.exec(text)[0].replaceAll(",", ""));

let server;

/** Three threads in two processes, with recursion, inlining, the kernel and truncated stacks. */
function serverRecording() {
  const random = seeded(7);
  const threads = [{ pid: 10 }, { pid: 10, tid: 11, comm: "worker" }, { pid: 20, comm: "helper" }];
  const stacks = tangledStacks(random, 80, 12).map((stack) => [
    "main",
    ...stack.map((name) => ({ name, kind: name === "b" && random(2) ? "inlined" : "native" })),
    ...(random(4) ? [] : [{ name: "do_syscall", kind: "kernel" }]),
  ]);
  const sample = () => ({ ...threads[random(3)], stack: stacks[random(80)], end: random(20) ? 0 : NO_RULE });
  return (server ??= recording(Array.from({ length: 1200 }, sample)));
}

async function expectReport(tab, ...filters) {
  const { functions, total } = report(serverRecording(), ...filters);
  const expected = functions.map((row) => [row.name, row.self, row.total]).sort();
  assert.ok(expected.length > 5);
  await eventually(async () => {
    const rows = (await tab.table("Functions")).filter(([name]) => !name.startsWith("[truncated"));
    assert.deepEqual(rows.map(([name, ...amounts]) => [name, ...amounts.map(samplesIn)]).sort(), expected);
    assert.equal(samplesIn(await tab.text(".facts")), total);
  });
}

export function figureTests() {
  it("agree with the report, for all samples, a process, a thread and without inlining", () =>
    withPage(page(serverRecording()), async (tab) => {
      await expectReport(tab);
      await tab.choose("Process", "10");
      await expectReport(tab, "--pid", "10");
      await tab.choose("Thread", "11");
      await expectReport(tab, "--tid", "11");
      await tab.press("Inlined");
      await expectReport(tab, "--tid", "11", "--no-inline");
    }));

  it("agree with the report for a range dragged on the timeline", () =>
    withPage(page(serverRecording()), async (tab) => {
      await tab.drawn();
      const { x, y, width } = await tab.page.locator(".timeline canvas").boundingBox();
      await tab.page.mouse.move(x + 0.7 * width, y + 25);
      await tab.page.mouse.down();
      await tab.page.mouse.move(x + 0.4 * width, y + 25, { steps: 3 });
      await tab.page.mouse.up();
      const [start, end] = /range=(\d+)_(\d+)/.exec(await tab.fragment()).slice(1).map(Number);
      assert.ok(start > 300_000 && start < 480_000 && end > 720_000 && end < 840_000);
      const time = ["--time", `${start}us,${end * 1000 - 1}ns`];
      await expectReport(tab, ...time);
      await tab.page.mouse.click(x + 30, y + 25);
      await expectReport(tab, ...time, "--tid", /thread=(\d+)/.exec(await tab.fragment())[1]);
      await tab.page.goBack();
      await tab.page.goBack();
      await expectReport(tab);
    }));

  it("give the share that a search matches, as the report's --focus does", () =>
    withPage(page(serverRecording()), async (tab) => {
      const matched = report(serverRecording(), "--focus", "^rare1|sys").total;
      await tab.page.getByRole("searchbox").fill("^rare1|sys");
      assert.equal(await tab.text(".matched"), `Matched: ${(matched / 12).toFixed(1)}%`);
      await eventually(async () => {
        for (const [name] of await tab.table("Functions")) assert.match(name, /^rare1|sys/);
      });
      await tab.page.getByRole("searchbox").fill("main(");
      assert.equal(await tab.text(".matched"), "No match");
    }));

  it("sort the table, and give a function's callers, callees and lines", () => {
    const at = (line) => ({ name: "work", file: "/src/work.c", line });
    const stacks = [
      ["main", at(3)],
      ["main", at(3)],
      ["main", at(5), "leaf"],
      ["other", at(7), at(7), at(3)],
    ];
    return withPage(page(recording(stacks.map((stack) => ({ stack })))), async (tab) => {
      const names = async () => (await tab.table("Functions")).map(([name]) => name).join();
      await eventually(async () => assert.equal(await names(), "work,leaf,main,other"));
      await tab.press("Total");
      assert.equal(await names(), "work,main,leaf,other");
      await tab.press("Function");
      await tab.page.locator("th[aria-sort] button").click();
      assert.equal(await names(), "work,other,main,leaf");

      const [none, one, three] = ["0 samples (0%)", "1 sample (25.0%)", "3 samples (75.0%)"];
      await tab.press("work");
      await tab.expectTable("Callers", [
        ["main", three],
        ["other", one],
        ["work", one],
      ]);
      await tab.expectTable("Callees", [
        ["leaf", one],
        ["work", one],
      ]);
      await tab.expectTable("Source lines", [
        ["/src/work.c:3", three, three],
        ["/src/work.c:5", none, one],
        ["/src/work.c:7", none, one],
      ]);
    });
  });

  it("tell whole, joined and truncated stacks apart, and each kind of code", () => {
    const kinds = ["java", "python", "javascript", "go", "inlined", "kernel"];
    const whole = { stack: ["main", ...kinds.map((kind) => ({ name: `in_${kind}`, kind }))] };
    const samples = [whole, whole, { stack: ["main"], flags: JOINED }, { stack: ["orphan"], end: NO_RULE }];
    return withPage(page(recording(samples)), async (tab) => {
      assert.equal(await tab.text(".quality"), "50.0% whole, 25.0% joined, 25.0% truncated");
      const legend = "Native Kernel Java Python JavaScript Go Go, inlined Truncated Joined";
      assert.equal(await tab.text(".legend"), legend);
      assert.match(await tab.tooltipOf("main"), /Joined 33.3% of these stacks/);
      const advice = /neither usable unwind tables.*-fasynchronous-unwind-tables/;
      assert.match(await tab.tooltipOf("[truncated: no-rule]"), advice);
      await tab.choose("Stacks", "truncated");
      assert.deepEqual(await tab.labels(), ["all", "program", "[truncated: no-rule]", "orphan"]);
      await tab.page.locator(".quality").click();
      assert.match(await tab.text("dialog"), advice);
    });
  });

  it("give time on the CPU, off it and on the wall clock", () => {
    const wait = (name, start, length, flags) => {
      const [time, value] = [START + start * MILLISECOND, length * MILLISECOND];
      return { event: EVENTS.offCpu, stack: ["main", name], time, value, flags };
    };
    const running = Array(20).fill({ stack: ["main", "compute"] });
    const path = page(recording([...running, wait("read", 20, 60), wait("compute", 80, 20, RUNNABLE)]));
    return withPage(path, async (tab) => {
      assert.match(await tab.tooltipOf("compute"), /Total 20 samples \(100%\)/);
      await tab.press("Off-CPU");
      assert.match(await tab.tooltipOf("[sleeping]"), /Total 60.0 ms \(75.0%\)/);
      assert.match(await tab.tooltipOf("[waiting for a CPU]"), /Total 20.0 ms \(25.0%\)/);
      await tab.press("Wall-clock");
      await tab.expectTable("Functions", [
        ["main", "0 ns (0%)", "100.0 ms (100%)"],
        ["read", "60.0 ms (60.0%)", "60.0 ms (60.0%)"],
        ["compute", "40.0 ms (40.0%)", "40.0 ms (40.0%)"],
      ]);
      // A range takes only its own part of a wait.
      await tab.page.evaluate(() => (location.hash += "&range=10000_50000"));
      assert.match(await tab.tooltipOf("read"), /Total 30.0 ms \(75.0%\)/);
    });
  });

  it("keep functions of one name apart, in a difference too", () => {
    const run = (folder, file) => ({ name: "run", file: `${folder}/${file}` });
    const input = (folder, orders, users) =>
      recording([
        ...Array(orders).fill({ stack: ["main", run(folder, "orders.py")] }),
        ...Array(users).fill({ stack: ["main", run(folder, "users.py")] }),
      ]);
    return withPage(draw(".html", "diff", input("/v1", 2, 40), input("/v2", 20, 22)), async (tab) => {
      assert.match(await tab.tooltipOf("run (orders.py)"), /2.0 ms → 20.0 ms/);
      assert.match(await tab.tooltipOf("run (users.py)"), /40.0 ms → 22.0 ms/);
    });
  });

  it("give bytes and calls in their units", () => {
    const allocation = { event: EVENTS.malloc, stack: ["main", "grow"], value: 1536 };
    const call = { event: EVENTS.calls, stack: ["main", "parse"], value: 2500 };
    return withPage(page(recording([allocation, allocation, call])), async (tab) => {
      assert.match(await tab.tooltipOf("grow"), /Total 3 KiB/);
      await tab.choose("Weight", "hits");
      assert.match(await tab.tooltipOf("grow"), /Total 2 hits/);
      await tab.choose("Event", "calls");
      assert.match(await tab.tooltipOf("parse"), /Total 2.5 µs/);
      await tab.choose("Weight", "calls");
      assert.match(await tab.tooltipOf("parse"), /Total 1 call /);
    });
  });

  it("show what grew, what is new and what vanished in a difference", () => {
    const before = textFile("main;same 40\nmain;slower 20\nmain;vanished 30\n");
    const after = textFile("main;same 40\nmain;slower 50\nmain;added 10\n");
    return withPage(draw(".html", "diff", before, after, "--title", "The change"), async (tab) => {
      assert.equal(await tab.text("h1"), "The change");
      assert.match(await tab.tooltipOf("same"), /Total 40 → 40 samples \(same\)/);
      assert.match(await tab.tooltipOf("slower"), /Total 20 → 50 samples \(\+150.0%\)/);
      assert.match(await tab.tooltipOf("vanished"), /Total 30 → 0 samples \(gone\)/);
      assert.match(await tab.tooltipOf("added"), /Total 0 → 10 samples \(new\)/);
      await tab.press("After");
      assert.deepEqual(await tab.labels(), ["all", "main", "slower", "same", "added"]);
    });
  });
}
