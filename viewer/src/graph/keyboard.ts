// Moves through the graph by keys.
import type { GraphView } from "./view";

/** The box that the first key lands on: the zoomed one, or its widest descendant in sight. */
function entryPoint(view: GraphView): number {
  const layout = view.app.layout();
  let node = view.app.zoomed();
  while (layout.depth[node] < view.firstRow && layout.firstChild(node) >= 0) node = layout.firstChild(node);
  return node;
}

function actionOf(view: GraphView, key: string): (() => void) | undefined {
  const { app } = view;
  const layout = app.layout();
  const { cursor } = view.marks;
  const towardsRoot = app.state.flame ? "Down" : "Up";
  const move = (next: (node: number) => number) => (): void => {
    const node = cursor < 0 ? entryPoint(view) : next(cursor);
    if (node >= 0) view.moveCursor(node);
  };
  switch (key) {
    case "ArrowUp":
    case "ArrowDown":
      return move((node) => (key.endsWith(towardsRoot) ? layout.tree.parent[node] : layout.firstChild(node)));
    case "ArrowLeft":
    case "ArrowRight":
      return move((node) => layout.neighbour(node, key === "ArrowLeft" ? -1 : 1, app.zoomed()));
    case "PageUp":
    case "PageDown":
      return () => view.scrollTo(view.firstRow + (key.endsWith(towardsRoot) ? -0.9 : 0.9) * view.visibleRows);
    case "Home":
      return () => view.moveCursor(0);
    case "End":
      return () => {
        let node = cursor < 0 ? app.zoomed() : cursor;
        while (layout.firstChild(node) >= 0) node = layout.firstChild(node);
        view.moveCursor(node);
      };
    case "Enter":
      return () => view.zoomTo(Math.max(cursor, 0));
    case "Backspace":
      return () => view.zoomTo(layout.tree.parent[app.zoomed()]);
    case "Escape":
      return () => (app.state.zoom || !app.state.search ? view.zoomTo(0) : app.update({ search: "" }));
    case " ":
      return () => view.toggleRecursion(cursor);
    default:
      return undefined;
  }
}

/** `shortcuts` are the page's other keys. */
export function handleKeys(view: GraphView, shortcuts: Partial<Record<string, () => void>>): void {
  addEventListener("keydown", (event) => {
    const target = event.target instanceof Element ? event.target : document.body;
    if (event.ctrlKey || event.metaKey || event.altKey || target.closest("input, select, dialog")) return;
    if (target.closest("button") && (event.key === "Enter" || event.key === " ")) return;
    // In the table, the keys that move scroll it.
    const isForTable = event.key !== "Escape" && target.closest("aside");
    const action = shortcuts[event.key] ?? (isForTable ? undefined : actionOf(view, event.key));
    if (!action) return;
    event.preventDefault();
    if (event.key.startsWith("Arrow")) view.scroller.element.focus();
    action();
  });
}
