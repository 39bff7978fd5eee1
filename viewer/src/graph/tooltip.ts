// What the page says of one box.
import type { App } from "../app";
import { amountAt } from "../data/functions";
import { isInlined, subjectOf } from "../data/profile";
import type { Recursion } from "../data/tree";
import { counted, formatCount, formatShare } from "../format";
import { brief, membersOf, rowName, symbolsOfRow } from "../names";
import { amountText, figures, origin, truncationAdvice } from "../ui/describe";
import { type Child, h, present } from "../ui/dom";
import type { Hit } from "./view";

const LONGEST_NAME = 400;
const MOST_MEMBERS = 8;

function recursionNote(app: App, recursion: Recursion, toggles: boolean): HTMLElement {
  const members = membersOf(app.profile, recursion);
  const names = members.map((symbol) => brief(app.profile.subjects[subjectOf(symbol)].name, 70));
  const more = members.length - MOST_MEMBERS;
  return h(
    "div.note",
    h("p", `Recurs up to ${counted(recursion.laps, "times")}, over ${counted(recursion.rows, "frames")}.`),
    members.length > 3 &&
      h(
        "ul",
        ...names.slice(0, MOST_MEMBERS).map((name) => h("li", name)),
        more > 0 && h("li", `and ${more} more`),
      ),
    toggles && h("p.muted", recursion.expanded ? "Click to fold it." : "Click to expand it."),
  );
}

export function nodeName(app: App, node: number, shorten = (name: string): string => name): string {
  const symbols = symbolsOfRow(app.profile, app.layout().tree, node);
  return rowName(symbols, (subject) => shorten(app.profile.subjects[subject].name));
}

export function describeNode(app: App, { node, toggles }: Hit): Child[] {
  const { tree, total, depth } = app.layout();
  const symbol = symbolsOfRow(app.profile, tree, node)[0];
  const recursion = tree.recursions.get(node);
  const name = nodeName(app, node, (each) =>
    each.length > LONGEST_NAME ? `${each.slice(0, LONGEST_NAME)}…` : each,
  );
  const joined = app.profile.isDiff ? 0 : total.part[node];
  const zoomed = app.zoomed();
  return present([
    h("div.name", name),
    node !== 0 && origin(app, subjectOf(symbol), isInlined(symbol)),
    figures([
      ["Total", amountText(app, amountAt(total, node))],
      !app.state.bottomUp && ["Self", amountText(app, amountAt(tree.self, node))],
      zoomed !== 0 &&
        depth[node] > depth[zoomed] && ["Of the zoom", formatShare(total.all[node], total.all[zoomed])],
      joined > 0 && ["Joined", `${formatShare(joined, total.all[node])} of these stacks`],
      ["Row", formatCount(depth[node] + 1)],
    ]),
    recursion && recursionNote(app, recursion, toggles),
    truncationAdvice(app, subjectOf(symbol)),
  ]);
}
