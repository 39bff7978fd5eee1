// The selected function: its figures, callers, callees and source lines.
import type { App } from "../app";
import { relatives, sourceLines } from "../data/functions";
import { baseName } from "../names";
import { amountText, figures, origin, truncationAdvice } from "./describe";
import { CLOSE_ICON } from "./dialog";
import { type Child, button, h, icon, present } from "./dom";
import { amountCell, functionRow, magnitude, tableBody } from "./table";

const FIRST_ROWS = 5;

function section(headings: string[], body: HTMLElement): HTMLElement | false {
  const head = h("thead", h("tr", ...headings.map((heading) => h("th", heading))));
  return body.childElementCount > 0 && h("table.amounts", { "aria-label": headings[0] }, head, body);
}

function relativesTable(app: App, kind: "callers" | "callees", title: string): HTMLElement | false {
  const rows = relatives(app.profile, app.calls(), app.callTotals(), app.state.selected, kind);
  rows.sort((a, b) => magnitude(app, b.total) - magnitude(app, a.total));
  return section(
    [title, "Total"],
    tableBody(rows, FIRST_ROWS, (row) => functionRow(app, row, [row.total])),
  );
}

function linesTable(app: App): HTMLElement | false {
  const rows = sourceLines(app.profile, app.selection(), app.state, app.state.selected);
  rows.sort((a, b) => b.total.all - a.total.all || a.line - b.line);
  const body = tableBody(rows, FIRST_ROWS, ({ file, line, self, total }) =>
    h(
      "tr",
      h("td.label", { title: `${file}:${line}` }, `${baseName(file)}:${line}`),
      amountCell(app, self),
      amountCell(app, total),
    ),
  );
  return section(["Source lines", "Self", "Total"], body);
}

function contents(app: App): Child[] {
  const { selected } = app.state;
  const nothing = { all: 0, part: 0 };
  const row = app.functions().find(({ subject }) => subject === selected);
  const close = button(
    () => app.update({ selected: 0 }),
    { class: "icon", "aria-label": "Deselect" },
    icon(CLOSE_ICON),
  );
  return present<Child>([
    h(
      "div.summary",
      h("div.sheet-head", h("h2.name", app.profile.subjects[selected].name), close),
      origin(app, selected, false),
      figures([
        ["Total", amountText(app, row?.total ?? nothing)],
        ["Self", amountText(app, row?.self ?? nothing)],
      ]),
      truncationAdvice(app, selected),
    ),
    relativesTable(app, "callers", "Callers"),
    relativesTable(app, "callees", "Callees"),
    linesTable(app),
  ]);
}

export function functionDetails(app: App, isOpen: () => boolean): HTMLElement {
  const element = h("section.details", { "aria-label": "Selected function", hidden: "" });
  app.watchIdly(
    () => [isOpen(), app.calls(), app.state.selected, app.palette()],
    () => {
      const { selected } = app.state;
      element.hidden = !isOpen() || selected === 0 || selected >= app.profile.subjects.length;
      element.replaceChildren(...(element.hidden ? [] : contents(app)));
    },
  );
  return element;
}
