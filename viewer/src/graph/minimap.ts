// The whole depth of the graph in small, with the rows in sight framed. Dragging scrolls.
import { h, onDrag } from "../ui/dom";
import { Surface } from "../ui/surface";
import { Bitmap } from "./bitmap";
import type { Scene, Stretch } from "./scene";

const TALLEST_ROW = 6;

export class Minimap {
  readonly element: HTMLElement;
  private readonly surface: Surface;
  private readonly frame = h("div.minimap-frame");
  private readonly bitmap = new Bitmap();
  private rowHeight = 1;
  private flame = false;

  /** `centre` is asked to bring a row to the middle. */
  constructor(centre: (row: number) => void, onResize: () => void) {
    this.surface = new Surface(onResize);
    this.element = h(
      "div.minimap",
      { title: "The whole depth. Drag to scroll." },
      this.surface.canvas,
      this.frame,
    );
    onDrag(this.element, () => ({
      move: (_, y) => centre((this.flame ? this.surface.height - y : y) / this.rowHeight),
    }));
  }

  get height(): number {
    return this.surface.height;
  }

  paint(scene: Scene, stretch: Stretch, rows: number): void {
    const { width, height } = this.surface;
    this.flame = scene.app.state.flame;
    this.rowHeight = Math.min(height / rows, TALLEST_ROW);
    const lines = Math.min(rows, Math.floor(height / 2));
    this.bitmap.reset(width, lines);
    for (let line = 0; line < lines; line++) {
      const fill = scene.fill(this.bitmap, line, 0);
      const first = Math.floor((line * rows) / lines);
      scene.visitRow(first, stretch, width, 1, fill);
      // A line may stand for hundreds of rows, and a match in any of them must show.
      const matched = scene.search?.firstRowFrom(first + 1) ?? rows;
      if (matched >= Math.floor(((line + 1) * rows) / lines)) continue;
      scene.visitRow(matched, stretch, width, 1, (node, left, right, matches, isRun) => {
        if (matches) fill(node, left, right, matches, isRun);
      });
    }
    const context = this.surface.clear(scene.palette.background);
    this.bitmap.draw(context, this.flame ? height : 0, width, (this.flame ? -rows : rows) * this.rowHeight);
  }

  showWindow(firstRow: number, rows: number): void {
    const height = Math.max(rows * this.rowHeight, 6);
    const offset = Math.min(firstRow * this.rowHeight, this.surface.height - height);
    this.frame.style.height = `${height}px`;
    this.frame.style.top = `${this.flame ? this.surface.height - offset - height : offset}px`;
  }
}
