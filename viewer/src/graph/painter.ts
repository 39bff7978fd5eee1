// Draws the rows in sight.
import { subjectOf } from "../data/profile";
import type { Recursion } from "../data/tree";
import { formatCount } from "../format";
import type { Surface } from "../ui/surface";
import { Bitmap } from "./bitmap";
import type { Labels } from "./labels";
import type { Scene, Stretch } from "./scene";

export const ROW_HEIGHT = matchMedia("(pointer: coarse)").matches ? 24 : 19;
export const LABEL_SIZE = "11.5px";

const BOX_HEIGHT = ROW_HEIGHT - 1;
const NARROWEST_BOX = 3;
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

/** One that is wide enough to be more than a colour. */
interface Box {
  node: number;
  left: number;
  top: number;
  width: number;
  matches: boolean;
}

const bitmap = new Bitmap();

export class Painter {
  private readonly context: CanvasRenderingContext2D;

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
    const { flame } = scene.app.state;
    const first = Math.floor(viewport.row);
    const lines = Math.ceil(surface.height / ROW_HEIGHT) + 1;
    const shift = Math.round((viewport.row - first) * ROW_HEIGHT);
    const tops = Array.from({ length: lines }, (_, line) => line * ROW_HEIGHT - shift).map((offset) =>
      flame ? surface.height - offset - BOX_HEIGHT : offset,
    );

    const boxes = this.fillBitmap(viewport, tops);
    bitmap.draw(
      context,
      flame ? surface.height + shift : -shift,
      surface.width,
      (flame ? -lines : lines) * ROW_HEIGHT,
    );
    context.fillStyle = scene.palette.background;
    for (const top of tops) context.fillRect(0, flame ? top - 1 : top + BOX_HEIGHT, surface.width, 1);
    for (const box of boxes) this.hatch(box);
    for (const box of boxes) if (box.width >= NARROWEST_LABEL) this.paintLabel(box);
    const callers = scene.layout.depth[scene.app.zoomed()] - first;
    for (const top of tops.slice(0, Math.max(0, callers))) this.veil(top);
    for (const box of boxes) this.outline(box);
  }

  private fillBitmap(viewport: Viewport, tops: number[]): Box[] {
    const pixels = this.surface.canvas.width;
    const ratio = pixels / this.surface.width;
    const gap = Math.max(1, Math.floor(ratio));
    const boxes: Box[] = [];
    bitmap.reset(pixels, tops.length);
    tops.forEach((top, line) => {
      const fill = this.scene.fill(bitmap, line, gap);
      const row = Math.floor(viewport.row) + line;
      this.scene.visitRow(row, viewport, pixels, NARROWEST_BOX * ratio, (node, from, to, matches, isRun) => {
        fill(node, from, to, matches, isRun);
        if (isRun) return;
        const left = Math.round(from) / ratio;
        boxes.push({ node, left, top, width: (Math.round(to) - gap) / ratio - left, matches });
      });
    });
    return boxes;
  }

  /** The joined part of a box or, in a difference, a box that is gone. */
  private hatch({ node, left, top, width }: Box): void {
    const { layout, palette, app } = this.scene;
    const part = layout.total.part[node] / layout.total.all[node];
    const hatched = width * (app.profile.isDiff ? Number(part === 0) : part);
    if (hatched < 1) return;
    this.context.fillStyle = palette.hatching;
    this.context.fillRect(left + width - hatched, top, hatched, BOX_HEIGHT);
  }

  private outline({ node, left, top, width }: Box): void {
    const { layout, palette, app } = this.scene;
    const isSelected = node !== 0 && subjectOf(layout.tree.symbol[node]) === app.state.selected;
    const { cursor, hovered } = this.marks;
    if (node !== cursor && node !== hovered && !isSelected) return;
    const line = node === cursor ? 2 : 1;
    this.context.strokeStyle = node === hovered && node !== cursor ? palette.text : palette.accent;
    this.context.lineWidth = line;
    this.context.strokeRect(left + line / 2, top + line / 2, width - line, BOX_HEIGHT - line);
  }

  private paintLabel({ node, left, top, width, matches }: Box): void {
    const { palette, layout, search } = this.scene;
    const ink = search && !matches ? palette.muted : palette.text;
    const recursion = layout.tree.recursions.get(node);
    const indent = recursion ? this.paintBadge(recursion, left, top, width, ink) : 0;
    const text = this.labels.fit(this.scene.symbols(node), width - indent - 1.5 * PADDING);
    this.context.fillStyle = ink;
    if (text) this.context.fillText(text, left + indent + PADDING, top + ROW_HEIGHT / 2);
  }

  /** Gives the width that it took. A narrow box has no arrow, and a narrower one no count. */
  private paintBadge(recursion: Recursion, left: number, top: number, room: number, ink: string): number {
    const { context } = this;
    const full = badgeWidth(this.labels, recursion);
    const arrowRoom = full <= room ? ARROW_ROOM : 0;
    const width = full - ARROW_ROOM + arrowRoom;
    const middle = top + BOX_HEIGHT / 2;
    if (width > room) return 0;
    context.fillStyle = ink;
    context.globalAlpha = 0.82;
    context.beginPath();
    context.roundRect(left + 2, middle - 7, width - 3, 14, 7);
    context.fill();
    context.globalAlpha = 1;
    context.fillStyle = this.scene.palette.background;
    context.fillText(badgeText(recursion), left + arrowRoom + 6, top + ROW_HEIGHT / 2);
    if (arrowRoom > 0) this.paintArrow(left + 10.5, middle, recursion.expanded);
    return width;
  }

  /** It points right, or towards the expanded rows. */
  private paintArrow(x: number, y: number, expanded: boolean): void {
    const { context } = this;
    const down = this.scene.app.state.flame ? -1 : 1;
    context.beginPath();
    for (const [along, across] of [
      [-2, -3.5],
      [-2, 3.5],
      [3, 0],
    ]) {
      if (expanded) context.lineTo(x + across, y + along * down);
      else context.lineTo(x + along, y + across);
    }
    context.fill();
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
