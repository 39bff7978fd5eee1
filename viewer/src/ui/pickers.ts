// Chooses the event, its weight, the process, the thread and the kind of stacks.
import type { App } from "../app";
import { type Lane, lanesOf, processName } from "../data/lanes";
import { STACK_CLASSES } from "../data/profile";
import { processKey, tracksOf } from "../data/selection";
import { capitalized, formatShare } from "../format";
import { derived } from "../store";
import { type Option, menu, segments } from "./controls";
import { h } from "./dom";

/** "make 1234". A thread with no id has its name for a key. */
export function laneName(comm: string, key: string): string {
  return comm === key ? comm || "Unnamed" : `${comm} ${key}`;
}

function laneOptions(all: string, lanes: Lane[], chosen: string, nameOf: (lane: Lane) => string): Option[] {
  const total = lanes.reduce((sum, lane) => sum + lane.weight, 0);
  const options = lanes
    .filter(({ key }) => key !== "" && key !== "-1")
    .map((lane): Option => [
      lane.key,
      `${laneName(nameOf(lane), lane.key)} · ${formatShare(lane.weight, total)}`,
    ]);
  if (chosen && !options.some(([key]) => key === chosen)) options.push([chosen, `${chosen} · no samples`]);
  return lanes.length > 1 || chosen ? [["", all], ...options] : [];
}

function eventPicker(app: App): HTMLElement {
  const options = app.views.map(({ id, label }): Option => [id, label]);
  const isWallClockSet = options.length === 3 && options[2][0] === "wall-clock";
  return (isWallClockSet ? segments : menu)(app, {
    name: "Event",
    options: () => options,
    value: () => app.view().id,
    choose: (event) => app.update({ event, weight: "", row: null }),
  });
}

function weightPicker(app: App): HTMLElement {
  return menu(app, {
    name: "Weight",
    options: derived(
      () => [app.view()],
      () => app.view().measures.map(({ noun }): Option => [noun, capitalized(noun)]),
    ),
    value: () => app.measure().noun,
    choose: (weight) => app.update({ weight }),
  });
}

function processPicker(app: App): HTMLElement {
  const processes = (): Lane[] =>
    lanesOf(tracksOf(app.profile, app.measure(), ""), app.measure(), processKey);
  return menu(app, {
    name: "Process",
    options: derived(
      () => [app.measure(), app.state.process],
      () => laneOptions("All processes", processes(), app.state.process, processName),
    ),
    value: () => app.state.process,
    choose: (process) => app.update({ process, thread: "", row: null }),
  });
}

function threadPicker(app: App): HTMLElement {
  return menu(app, {
    name: "Thread",
    options: derived(
      () => [app.threads(), app.state.thread],
      () => laneOptions("All threads", app.threads(), app.state.thread, ({ comm }) => comm),
    ),
    value: () => app.state.thread,
    choose: (thread) => app.update({ thread, row: null }),
  });
}

function stacksPicker(app: App): HTMLElement {
  const occurring = STACK_CLASSES.filter((_, i) =>
    app.profile.tracks.some((track) => track.stackClass.includes(i)),
  );
  const each = occurring.map((name): Option => [name, `${capitalized(name)} stacks`]);
  const options: Option[] = each.length > 1 ? [["", "All stacks"], ...each] : [];
  return menu(app, {
    name: "Stacks",
    options: () => options,
    value: () => app.state.stacks,
    choose: (stacks) => app.update({ stacks, row: null }),
  });
}

function sidePicker(app: App): HTMLElement {
  const options: Option[] = [
    ["before", "Before"],
    ["both", "Both"],
    ["after", "After"],
  ];
  return segments(app, {
    name: "Whose widths to draw",
    options: () => options,
    value: () => app.state.side,
    choose: (side) => app.update({ side: side === "before" || side === "after" ? side : "both" }),
  });
}

export function pickers(app: App): HTMLElement {
  const all = [eventPicker, weightPicker, processPicker, threadPicker, stacksPicker];
  return h("div.pickers", app.profile.isDiff && sidePicker(app), ...all.map((picker) => picker(app)));
}
