// Buttons and menus that show a part of the state and change it.
import type { App } from "../app";
import { button, h } from "./dom";

export type Option = readonly [value: string, label: string];

interface Choice {
  name: string;
  /** Must give the same array for as long as the options are the same. */
  options: () => readonly Option[];
  value: () => string;
  choose: (value: string) => void;
}

export function toggle(
  app: App,
  label: string,
  title: string,
  isOn: () => boolean,
  flip: () => void,
): HTMLElement {
  const element = button(flip, { class: "toggle", title }, label);
  app.watch(
    () => [isOn()],
    () => element.setAttribute("aria-pressed", String(isOn())),
  );
  return element;
}

/** For a few options that never change. */
export function segments(app: App, { name, options, value, choose }: Choice): HTMLElement {
  const buttons = options().map(([id, label]) =>
    toggle(
      app,
      label,
      name,
      () => value() === id,
      () => choose(id),
    ),
  );
  return h("div.segments", { role: "group", "aria-label": name }, ...buttons);
}

/** It hides while there is nothing to choose. */
export function menu(app: App, { name, options, value, choose }: Choice): HTMLElement {
  const element = h("select", { "aria-label": name, title: name });
  element.addEventListener("change", () => choose(element.value));
  app.watch(
    () => [options()],
    () => {
      element.replaceChildren();
      for (const [id, label] of options()) element.append(new Option(label, id));
      element.hidden = options().length < 2;
    },
  );
  app.watch(
    () => [options(), value()],
    () => (element.value = value()),
  );
  return element;
}
