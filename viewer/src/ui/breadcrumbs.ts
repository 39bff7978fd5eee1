// The path to the zoomed box. Of a long one, only the ends are named.
import { formatCount } from "../format";
import { nodeName } from "../graph/tooltip";
import type { GraphView } from "../graph/view";
import { brief } from "../names";
import { button, h } from "./dom";

const LAST_CRUMBS = 4;

const briefly = (name: string): string => brief(name, 28);

export function breadcrumbs(view: GraphView): HTMLElement {
  const { app } = view;
  const element = h("nav.crumbs", { "aria-label": "Zoom" });
  const crumb = (node: number, text = nodeName(app, node, briefly)): HTMLElement =>
    button(() => view.zoomTo(node), { title: nodeName(app, node).slice(0, 400) }, text);
  app.watch(
    () => [app.layout(), app.zoomed()],
    () => {
      const { tree, depth } = app.layout();
      const crumbs: HTMLElement[] = [];
      let node = app.zoomed();
      for (; node !== 0 && (crumbs.length < LAST_CRUMBS || depth[node] === 1); node = tree.parent[node]) {
        crumbs.unshift(crumb(node));
      }
      if (node !== 0) {
        crumbs.unshift(crumb(node, `${formatCount(depth[node])} more`));
        crumbs[0].className = "skipped";
      }
      element.replaceChildren(crumb(0), ...crumbs);
      element.lastElementChild?.setAttribute("aria-current", "location");
      if (app.zoomed() === 0) element.append(h("span.hint", "Click a box to zoom in"));
    },
  );
  return element;
}
