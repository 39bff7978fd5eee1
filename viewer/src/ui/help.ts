import { openDialog } from "./dialog";
import { h } from "./dom";

const GESTURES = [
  ["Click a box", "Zoom to it and select its function"],
  ["Click a folded row", "Expand the recursion; its count folds it again"],
  ["Drag on the timeline", "Select a time range; a click clears it"],
  ["Click a thread's name", "Show that thread alone"],
  ["Back", "Undo the last step; the address always names this view"],
];

const KEYS = [
  ["← ↑ ↓ →", "Move among the boxes"],
  ["Home End", "Go to the root, or to the end of the widest path"],
  ["PgUp PgDn", "Scroll"],
  ["Enter", "Zoom in"],
  ["Backspace", "Zoom out one row"],
  ["Esc", "Zoom out fully, then clear the search"],
  ["Space", "Expand or fold this recursion"],
  ["/", "Search by regular expression"],
  ["n N", "Next and previous match"],
  ["b f", "Bottom-up or top-down; flame or icicle"],
  ["r t", "Fold recursion; show the function table"],
];

export function showHelp(): void {
  const keyCaps = (keys: string): HTMLElement[] => keys.split(" ").map((key) => h("kbd", key));
  openDialog("Using this page", [
    h(
      "dl.figures.help",
      ...GESTURES.flatMap(([gesture, effect]) => [h("dt", gesture), h("dd", effect)]),
      ...KEYS.flatMap(([keys, effect]) => [h("dt", ...keyCaps(keys)), h("dd", effect)]),
    ),
  ]);
}
