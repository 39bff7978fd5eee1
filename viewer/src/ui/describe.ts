// Pieces that the tooltip and the panel both say of a function.
import type { App } from "../app";
import type { Amount } from "../data/functions";
import { capitalized, formatAmount } from "../format";
import { baseName } from "../names";
import { h, present, swatch } from "./dom";

export function amountText(app: App, amount: Amount): string {
  return formatAmount(amount, app.total(), app.measure(), app.profile.isDiff);
}

export function figures(rows: (readonly [string, string] | false)[]): HTMLElement {
  return h("dl.figures", ...present(rows).flatMap(([name, value]) => [h("dt", name), h("dd", value)]));
}

/** "Native, inlined · libc.so.6". */
export function origin(app: App, subject: number, inlined: boolean): HTMLElement {
  const { style, module } = app.profile.subjects[subject];
  return h(
    "div.origin",
    { title: module },
    !app.profile.isDiff && swatch(app.palette().ofStyle(style.name, inlined)),
    `${style.label}${inlined ? ", inlined" : ""}${module ? ` · ${baseName(module)}` : ""}`,
  );
}

/** The reason and the remedy, if the subject is the root of truncated stacks. */
export function truncationAdvice(app: App, subject: number): HTMLElement | undefined {
  const { name, role } = app.profile.subjects[subject];
  const truncation = app.profile.inputs
    .flatMap((input) => input.truncations)
    .find((each) => each.marker === name);
  if (role !== "truncated" || !truncation) return undefined;
  return h("div.note", h("p", `${capitalized(truncation.cause)}.`), h("p.muted", truncation.remedy));
}
