// How the graph is drawn.
import type { App } from "../app";
import { isInlined } from "../data/profile";
import type { State } from "../state";
import { type Option, segments, toggle } from "./controls";
import { h } from "./dom";

type Flag = "bottomUp" | "flame" | "fold" | "inlined" | "threads";

/** All but the orientation change the paths, and so end the zoom. */
export function flip(app: App, flag: Flag): void {
  const reset: Partial<State> = flag === "flame" ? {} : { zoom: null, row: null, expanded: [] };
  app.update({ ...reset, [flag]: !app.state[flag] });
}

export function viewControls(app: App): HTMLElement {
  const either = (name: string, flag: Flag, off: string, on: string): HTMLElement => {
    const options = [off, on].map((label): Option => [label, label]);
    const value = (): string => (app.state[flag] ? on : off);
    const choose = (label: string): void => {
      if (label !== value()) flip(app, flag);
    };
    return segments(app, { name, options: () => options, value, choose });
  };
  const check = (label: string, flag: Flag, title: string): HTMLElement =>
    toggle(
      app,
      label,
      title,
      () => app.state[flag],
      () => flip(app, flag),
    );
  const { locations, subjects } = app.profile;
  return h(
    "div.view-controls",
    either("Start from the callers or from the leaves", "bottomUp", "Top-down", "Bottom-up"),
    either("The root at the top or at the bottom", "flame", "Icicle", "Flame"),
    check("Fold recursion", "fold", "Draw each recursion as one row"),
    locations.symbol.some(isInlined) && check("Inlined", "inlined", "Give inlined calls rows of their own"),
    subjects.slice(1).filter(({ role }) => role === "thread").length > 1 &&
      check("By thread", "threads", "Keep differently named threads apart"),
  );
}
