// The legend, and the figures of the box under the cursor.
import type { App } from "../app";
import { amountAt } from "../data/functions";
import { isInlined, subjectOf } from "../data/profile";
import { counted } from "../format";
import { nodeName } from "../graph/tooltip";
import type { GraphView } from "../graph/view";
import { amountText } from "./describe";
import { h, present, swatch } from "./dom";

const HATCHING = "repeating-linear-gradient(135deg, var(--hatch) 0 1.5px, transparent 0 4px)";

type Entry = readonly [label: string, background: string];

/** Of the kinds that the selection holds. */
function kindEntries(app: App): Entry[] {
  const { subjects, styles } = app.profile;
  const { symbol, size } = app.calls();
  const occurs = new Uint8Array(2 * subjects.length);
  for (let node = 1; node < size; node++) occurs[symbol[node]] = 1;
  const kinds = new Set<string>();
  occurs.forEach(
    (does, each) => does && kinds.add(`${subjects[subjectOf(each)].style.name} ${isInlined(each)}`),
  );
  return [...styles.values()].flatMap(({ name, label }) =>
    [false, true]
      .filter((inlined) => name !== "thread" && kinds.has(`${name} ${inlined}`))
      .map((inlined): Entry => [
        inlined ? `${label}, inlined` : label,
        app.palette().ofLegend(name, inlined),
      ]),
  );
}

function legendEntries(app: App): Entry[] {
  const colour = (style: string): string => app.palette().ofStyle(style);
  if (!app.profile.isDiff) {
    const joined: Entry = ["Joined", `${HATCHING}, ${colour("native")}`];
    return present([...kindEntries(app), app.total().part > 0 && joined]);
  }
  return present<Entry>([
    ["Gone", `${HATCHING}, ${colour("shrank")}`],
    ["Shrank", colour("shrank")],
    ["Unchanged", colour("unchanged")],
    ["Grew", colour("grew")],
    app.profile.inputs.some((input) => input.truncations.length > 0) && ["Truncated", colour("truncated")],
  ]);
}

export function footer(view: GraphView): HTMLElement {
  const { app } = view;
  const legend = h("ul.legend", { "aria-label": "Legend" });
  app.watch(
    () => [app.calls(), app.palette()],
    () => legend.replaceChildren(...legendEntries(app).map(([label, fill]) => h("li", swatch(fill), label))),
  );
  const status = h("div.status", { role: "status" });
  view.onCursor = () => {
    const node = view.marks.cursor;
    status.replaceChildren();
    if (node < 0) return;
    const { total, tree } = app.layout();
    const recursion = tree.recursions.get(node);
    const laps = recursion ? `, recurs ${counted(recursion.laps, "times")}` : "";
    status.append(h("span.name", nodeName(app, node)), h("b", amountText(app, amountAt(total, node)) + laps));
  };
  return h("footer", legend, status);
}
