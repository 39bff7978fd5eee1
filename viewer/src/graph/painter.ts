// Draws the rows in sight.
import { subjectOf } from "../data/profile";
import type { Recursion } from "../data/tree";
import { formatCount } from "../format";
import type { Surface } from "../ui/surface";
import type { Labels } from "./labels";
import type { Scene, Stretch } from "./scene";

export const ROW_HEIGHT = matchMedia("(pointer: coarse)").matches ? 24 : 19;
export const LABEL_SIZE = "11.5px";

const BOX_HEIGHT = ROW_HEIGHT - 1;
const NARROWEST_BOX = 2;
const NARROWEST_LABEL = 24;
const PADDING = 4;
const ARROW_ROOM = 11;

export interface Viewport extends Stretch {
  /** The first row in sight; it may be a fraction. */
  row: number;
}

/** The nodes to outline, or -1. */
export interface Marks {
  hovered: number;
  cursor: number;
}

const badgeText = (recursion: Recursion): string => `×${formatCount(recursion.laps)}`;

/** From the left edge of a box to the right edge of its recursion's count. */
export function badgeWidth(labels: Labels, recursion: Recursion): number {
  return Math.round(labels.widthOf(badgeText(recursion))) + ARROW_ROOM + 3 * PADDING;
}

export class Painter {
  private readonly context: CanvasRenderingContext2D;
  private readonly outlines: [left: number, top: number, width: number, colour: string, line: number][] = [];

  constructor(
    private readonly surface: Surface,
    private readonly scene: Scene,
    private readonly labels: Labels,
    private readonly marks: Marks,
  ) {
    this.context = surface.clear(scene.palette.background);
    this.context.font = `${LABEL_SIZE} ${scene.palette.font}`;
    this.context.textBaseline = "middle";
  }

  paint(viewport: Viewport): void {
    const { scene, surface, context } = this;
    const zoomedRow = scene.layout.depth[scene.app.zoomed()];
    for (let row = Math.floor(viewport.row); row < viewport.row + surface.height / ROW_HEIGHT; row++) {
      const offset = Math.round((row - viewport.row) * ROW_HEIGHT);
      const top = scene.app.state.flame ? surface.height - offset - BOX_HEIGHT : offset;
      scene.visitRow(row, viewport, surface.width, NARROWEST_BOX, (node, left, right, matches, isRun) => {
        context.fillStyle = scene.colour(node, matches);
        if (isRun) this.paintRun(left, right, top, matches);
        else this.paintBox(node, surface.snap(left), surface.snap(right), top, matches);
      });
      if (row < zoomedRow) this.veil(top);
    }
    for (const [left, top, width, colour, line] of this.outlines) {
      context.strokeStyle = colour;
      context.lineWidth = line;
      context.strokeRect(left + line / 2, top + line / 2, width - line, BOX_HEIGHT - line);
    }
  }

  /** Keeps its true width, so that the browser draws what is thinner than a pixel fainter. */
  private paintRun(left: number, right: number, top: number, matches: boolean): void {
    this.context.fillRect(left, top, matches ? Math.max(right - left, 1) : (right - left) * 0.75, BOX_HEIGHT);
  }

  private paintBox(node: number, left: number, right: number, top: number, matches: boolean): void {
    const { layout, palette, app } = this.scene;
    const width = right - left - (right - left > 4 ? 1 : 0.5);
    this.context.fillRect(left, top, width, BOX_HEIGHT);

    const part = layout.total.part[node] / layout.total.all[node];
    const hatched = app.profile.isDiff ? Number(part === 0) : part;
    if (hatched > 0) this.hatch(left + width * (1 - hatched), top, width * hatched);
    if (width >= NARROWEST_LABEL) this.paintLabel(node, left, top, width, matches);

    const isSelected = node !== 0 && subjectOf(layout.tree.symbol[node]) === app.state.selected;
    if (node === this.marks.cursor) this.outlines.push([left, top, width, palette.accent, 2]);
    else if (node === this.marks.hovered) this.outlines.push([left, top, width, palette.text, 1]);
    else if (isSelected) this.outlines.push([left, top, width, palette.accent, 1]);
  }

  private paintLabel(node: number, left: number, top: number, width: number, matches: boolean): void {
    const { palette, layout, search } = this.scene;
    const ink = search && !matches ? palette.muted : palette.text;
    const recursion = layout.tree.recursions.get(node);
    const indent = recursion ? this.paintBadge(recursion, left, top, width, ink) : 0;
    const text = this.labels.fit(this.scene.symbols(node), width - indent - 1.5 * PADDING);
    this.context.fillStyle = ink;
    if (text) this.context.fillText(text, left + indent + PADDING, top + ROW_HEIGHT / 2);
  }

  /** Gives the width that it took. In a narrow box there is only the arrow. */
  private paintBadge(recursion: Recursion, left: number, top: number, room: number, ink: string): number {
    const { context } = this;
    const full = badgeWidth(this.labels, recursion);
    const width = full <= room ? full : ARROW_ROOM + 2 * PADDING;
    const middle = top + BOX_HEIGHT / 2;
    context.fillStyle = ink;
    context.beginPath();
    context.roundRect(left + 2, middle - 7, width - 3, 14, 7);
    context.fill();
    context.fillStyle = this.scene.palette.background;
    const x = left + 10.5;
    const down = this.scene.app.state.flame ? -1 : 1;
    context.beginPath();
    if (recursion.expanded) {
      context.moveTo(x - 3.5, middle - 2 * down);
      context.lineTo(x + 3.5, middle - 2 * down);
      context.lineTo(x, middle + 3 * down);
    } else {
      context.moveTo(x - 2, middle - 3.5);
      context.lineTo(x - 2, middle + 3.5);
      context.lineTo(x + 3, middle);
    }
    context.fill();
    if (width === full) context.fillText(badgeText(recursion), x + 6, top + ROW_HEIGHT / 2);
    return width;
  }

  private hatch(left: number, top: number, width: number): void {
    this.context.fillStyle = this.scene.palette.hatching;
    this.context.fillRect(left, top, width, BOX_HEIGHT);
  }

  /** Fades a caller of the zoomed node, which is wider than it is drawn. */
  private veil(top: number): void {
    const { context } = this;
    context.globalAlpha = 0.5;
    context.fillStyle = this.scene.palette.background;
    context.fillRect(0, top, this.surface.width, BOX_HEIGHT);
    context.globalAlpha = 1;
  }
}
