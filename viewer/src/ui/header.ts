import type { App } from "../app";
import { counted, formatDuration, formatWeight } from "../format";
import { amountText } from "./describe";
import { button, h, icon, present } from "./dom";
import { showHelp } from "./help";
import { pickers } from "./pickers";
import { qualityButton } from "./quality";

const THEME_ICON = "M13.5 9.6A5.8 5.8 0 0 1 6.4 2.5a5.8 5.8 0 1 0 7.1 7.1z";
const HELP_ICON = "M5.5 5.7a2.6 2.6 0 1 1 3.9 2.2c-.9.5-1.4 1-1.4 2M8 12.8v.1";

function facts(app: App): HTMLElement {
  const { isDiff, inputs } = app.profile;
  const element = h("div.facts");
  app.watch(
    () => [app.selection()],
    () => {
      const { span, maxDepth } = inputs[0];
      const total = isDiff ? amountText(app, app.total()) : formatWeight(app.total().all, app.measure());
      const { range } = app.state;
      const parts = present([
        app.view().id !== app.measure().noun && app.view().id,
        !isDiff && span > 0 && `over ${formatDuration(1000 * (range ? range[1] - range[0] : span))}`,
        !isDiff && `up to ${counted(maxDepth, "frames")} deep`,
      ]);
      element.replaceChildren(h("b", total), ...parts.map((part) => ` · ${part}`));
    },
  );
  return element;
}

export function header(app: App): HTMLElement {
  const { title, inputs } = app.profile;
  const hasSamples = app.views.length > 0;
  const iconButton = (label: string, path: string, onClick: () => void): HTMLElement =>
    button(onClick, { class: "icon", title: label, "aria-label": label }, icon(path));
  return h(
    "header",
    h("div.heading", h("h1", { title }, title), hasSamples && facts(app)),
    h("div.choices", hasSamples && qualityButton(inputs), hasSamples && pickers(app)),
    h(
      "div.corner",
      iconButton("Light or dark", THEME_ICON, () => app.switchTheme()),
      iconButton("Help", HELP_ICON, showHelp),
    ),
  );
}
