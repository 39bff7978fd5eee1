// What the graph and its minimap both draw: the boxes of a row, and their colours.
import type { App } from "../app";
import { amountAt } from "../data/functions";
import type { Layout } from "../data/layout";
import { subjectOf } from "../data/profile";
import type { MatchedBoxes } from "../data/search";
import { symbolsOfRow } from "../names";
import type { Palette } from "../palette";

/** The stretch of the layout that fills the width, in units of weight. */
export interface Stretch {
  x: number;
  width: number;
}

/** In pixels. It stands for several nodes if `isRun`: those too narrow to tell apart. */
export type BoxVisitor = (
  node: number,
  left: number,
  right: number,
  matches: boolean,
  isRun: boolean,
) => void;

export class Scene {
  readonly layout: Layout;
  readonly palette: Palette;
  readonly search: MatchedBoxes | null;

  constructor(readonly app: App) {
    this.layout = app.layout();
    this.palette = app.palette();
    this.search = app.matchedBoxes();
  }

  /** Takes time in proportion to the pixels, however many nodes the row has. */
  visitRow(row: number, stretch: Stretch, pixels: number, narrowest: number, visit: BoxVisitor): void {
    const { layout } = this;
    const scale = pixels / stretch.width;
    const end = layout.rowStart(row + 1);
    const leftOf = (rank: number): number => (layout.x[layout.order[rank]] - stretch.x) * scale;
    const widthOf = (rank: number): number => layout.width[layout.order[rank]] * scale;
    let rank = layout.firstPast(stretch.x + 0.01 / scale, 1, layout.rowStart(row), end);
    while (rank < end && leftOf(rank) < pixels - 0.01) {
      const left = leftOf(rank);
      let next = rank + 1;
      if (widthOf(rank) < narrowest)
        next = layout.firstPast(stretch.x + (left + narrowest) / scale, 1, next, end);
      const right = Math.min(leftOf(next - 1) + widthOf(next - 1), pixels);
      const matches = this.search?.anyInRanks(rank, next) ?? false;
      visit(layout.order[rank], Math.max(left, 0), right, matches, widthOf(rank) < narrowest);
      rank = next;
    }
  }

  colour(node: number, matches: boolean): string {
    const { palette, layout } = this;
    const { profile } = this.app;
    if (this.search && !matches) return palette.dimmed;
    const symbol = layout.tree.recursions.has(node) ? this.symbols(node)[0] : layout.tree.symbol[node];
    if (profile.isDiff && profile.subjects[subjectOf(symbol)].role !== "truncated") {
      return palette.ofChange(amountAt(layout.total, node));
    }
    return matches ? palette.match : palette.ofSymbol(symbol);
  }

  symbols(node: number): number[] {
    return symbolsOfRow(this.app.profile, this.layout.tree, node);
  }
}
