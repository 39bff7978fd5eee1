// Tables of named amounts.
import type { App } from "../app";
import type { Amount, FunctionRow } from "../data/functions";
import { changeOf, formatBare, formatChange, formatRelativeChange, formatShare } from "../format";
import { brief } from "../names";
import { amountText } from "./describe";
import { button, h, swatch } from "./dom";

/** What an amount is sorted by: in a difference, the size of its change. */
export function magnitude(app: App, amount: Amount): number {
  return app.profile.isDiff ? Math.abs(changeOf(amount)) : amount.all;
}

export function amountCell(app: App, amount: Amount): HTMLElement {
  const cell = h("td.amount", { title: amountText(app, amount) });
  cell.classList.toggle("nothing", magnitude(app, amount) === 0);
  if (app.profile.isDiff) {
    cell.append(
      h("span.extra", formatRelativeChange(amount)),
      h("span", formatChange(amount, app.measure())),
    );
    cell.classList.add(changeOf(amount) > 0 ? "grew" : "shrank");
  } else {
    cell.append(
      h("span.extra", formatBare(amount.all, app.measure())),
      h("span", formatShare(amount.all, app.total().all)),
    );
    cell.style.setProperty("--heat", `${(70 * (amount.all / app.total().all) ** 0.7).toFixed(0)}%`);
  }
  return cell;
}

/** A click on it selects the function. */
export function functionRow(app: App, { subject }: FunctionRow, amounts: Amount[]): HTMLElement {
  const { name, style } = app.profile.subjects[subject];
  const dot = !app.profile.isDiff && swatch(app.palette().ofStyle(style.name));
  const row = h(
    "tr.selectable",
    { "data-subject": String(subject) },
    h("td.label", h("button", { type: "button", title: name.slice(0, 1000) }, dot, brief(name, 28))),
    ...amounts.map((amount) => amountCell(app, amount)),
  );
  row.addEventListener("click", () => app.update({ selected: subject }));
  return row;
}

/** Starts with `first` rows, and ends with a button for more: there may be 100,000. */
export function tableBody<Row>(rows: Row[], first: number, render: (row: Row) => HTMLElement): HTMLElement {
  const body = h("tbody");
  const label = h("span");
  const more = h(
    "tr.more",
    h(
      "td",

      button(() => showMore(200), label),
    ),
  );
  let shown = 0;
  function showMore(count: number): void {
    more.remove();
    body.append(...rows.slice(shown, (shown += count)).map(render));
    label.textContent = `Show more (${rows.length - shown} left)`;
    if (shown < rows.length) body.append(more);
  }
  showMore(first);
  return body;
}
