// Every function of the selection, or those that the search matches.
import type { App } from "../app";
import type { FunctionRow } from "../data/functions";
import { button, h } from "./dom";
import { functionRow, magnitude, tableBody } from "./table";

const FIRST_ROWS = 100;

type Column = "name" | "self" | "total";

export function functionTable(app: App, isOpen: () => boolean): HTMLElement {
  const table = h("table.amounts", { "aria-label": "Functions" });
  let column: Column = "self";
  let reversed = false;

  const compare = (a: FunctionRow, b: FunctionRow): number => {
    const [first, second] = [app.profile.subjects[a.subject].name, app.profile.subjects[b.subject].name];
    const byWeight = (of: "self" | "total"): number => magnitude(app, b[of]) - magnitude(app, a[of]);
    const order = column === "name" ? 0 : byWeight(column) || byWeight("total");
    return (order || (first < second ? -1 : Number(first > second))) * (reversed ? -1 : 1);
  };

  const heading = (of: Column, label: string): HTMLElement => {
    const sort = (): void => {
      reversed = column === of && !reversed;
      column = of;
      render();
      table.querySelector<HTMLElement>("[aria-sort] button")?.focus();
    };
    const order = (of === "name") !== reversed ? "ascending" : "descending";
    return h("th", column === of && { "aria-sort": order }, button(sort, label));
  };

  const markSelected = (): void => {
    for (const row of table.querySelectorAll<HTMLElement>("tr.selectable")) {
      row.classList.toggle("selected", Number(row.dataset.subject) === app.state.selected);
    }
  };

  function render(): void {
    if (!isOpen()) return;
    const matched = app.matchedSubjects();
    const rows = app.functions().filter(({ subject }) => !matched || matched[subject]);
    const prefix = app.profile.isDiff ? "Δ " : "";
    const headings = [
      heading("name", "Function"),
      heading("self", `${prefix}Self`),
      heading("total", `${prefix}Total`),
    ];
    table.replaceChildren(
      h("thead", h("tr", ...headings)),
      tableBody(rows.sort(compare), FIRST_ROWS, (row) => functionRow(app, row, [row.self, row.total])),
    );
    markSelected();
  }

  app.watchIdly(() => [isOpen(), app.calls(), app.matchedSubjects(), app.palette()], render);
  app.watch(() => [app.state.selected], markSelected);
  return h("div.functions", table);
}
