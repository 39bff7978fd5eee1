// What the graph and its minimap both draw: the boxes of a row, and their colours.
import type { App } from "../app";
import { amountAt } from "../data/functions";
import type { Layout } from "../data/layout";
import { subjectOf } from "../data/profile";
import type { MatchedBoxes } from "../data/search";
import { symbolsOfRow } from "../names";
import type { Palette } from "../palette";
import type { Bitmap } from "./bitmap";

/** The stretch of the layout that fills the width, in units of weight. */
export interface Stretch {
  x: number;
  width: number;
}

/** In pixels. It stands for several nodes if `isRun`: those too narrow to tell apart. */
type BoxVisitor = (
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
    const { layout, search } = this;
    const { order, x, width } = layout;
    const scale = pixels / stretch.width;
    const end = layout.rowStart(row + 1);
    let rank = layout.firstPast(stretch.x + 0.01 / scale, 1, layout.rowStart(row), end);
    while (rank < end) {
      const node = order[rank];
      const left = (x[node] - stretch.x) * scale;
      if (left > pixels - 0.01) return;
      const isRun = width[node] * scale < narrowest;
      const next = isRun ? layout.firstPast(x[node] + narrowest / scale, 1, rank + 1, end) : rank + 1;
      const right = isRun ? left + layout.widthOfRanks(rank, next) * scale : left + width[node] * scale;
      visit(node, Math.max(left, 0), Math.min(right, pixels), search?.anyInRanks(rank, next) ?? false, isRun);
      rank = next;
    }
  }

  /** As 0xRRGGBB. A run has its kind's plain colour: shades would be noise there. */
  private colour(node: number, pixels: number, matches: boolean, isRun: boolean): number {
    const { palette, layout } = this;
    const { profile } = this.app;
    if (this.search && !matches) return palette.dimmed;
    const symbol =
      !isRun && layout.tree.recursions.has(node) ? this.symbols(node)[0] : layout.tree.symbol[node];
    if (profile.isDiff && profile.subjects[subjectOf(symbol)].role !== "truncated") {
      return palette.ofChange(amountAt(layout.total, node), matches ? Infinity : pixels);
    }
    return matches ? palette.match : isRun ? palette.ofKind(symbol) : palette.ofSymbol(symbol);
  }

  /** Paints a line, with `gap` pixels after each box. What is thinner than a pixel is fainter. */
  fill(bitmap: Bitmap, line: number, gap: number): BoxVisitor {
    return (node, left, right, matches, isRun) => {
      const colour = this.colour(node, gap > 0 ? (right - left) / gap : Infinity, matches, isRun);
      const from = Math.round(left);
      const to = Math.max(Math.round(right) - (isRun ? 0 : gap), from + 1);
      const opacity = isRun && !matches ? Math.min(0.3 + 0.5 * (right - left), 0.75) : 1;
      bitmap.fill(line, from, to, colour, opacity);
    };
  }

  symbols(node: number): number[] {
    return symbolsOfRow(this.app.profile, this.layout.tree, node);
  }
}
