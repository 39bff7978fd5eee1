// The whole depth of the graph in small, with the rows in sight framed. Dragging scrolls.
import { h, onDrag } from "../ui/dom";
import { Surface } from "../ui/surface";
import { Bitmap } from "./bitmap";
import type { Scene, Stretch } from "./scene";

const TALLEST_ROW = 6;
const LINE_HEIGHT = 2;
const NARROWEST_BOX = 2;

/** Places rows in the minimap, measured from the root's end. */
class DepthScale {
  private readonly knee: number;

  /** Where a few stacks are far deeper than the usual one, deeper rows get less and less room. */
  constructor(
    private readonly rows: number,
    usualDepth: number,
    readonly length: number,
  ) {
    this.knee = rows > 4 * usualDepth && length < rows * LINE_HEIGHT ? usualDepth : 1000 * rows;
  }

  offsetOf(row: number): number {
    return (this.length * Math.log1p(row / this.knee)) / Math.log1p(this.rows / this.knee);
  }

  rowAt(offset: number): number {
    return this.knee * Math.expm1((offset / this.length) * Math.log1p(this.rows / this.knee));
  }
}

export class Minimap {
  readonly element: HTMLElement;
  private readonly surface: Surface;
  private readonly frame = h("div.minimap-frame");
  private readonly bitmap = new Bitmap();
  private scale = new DepthScale(1, 1, 1);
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
      move: (_, y) => centre(this.scale.rowAt(this.flame ? this.surface.height - y : y)),
    }));
  }

  get height(): number {
    return this.surface.height;
  }

  paint(scene: Scene, stretch: Stretch, rows: number): void {
    const { width, height } = this.surface;
    this.flame = scene.app.state.flame;
    const usualDepth = scene.layout.rowsReachedBy(scene.app.zoomed(), 0.25);
    const scale = (this.scale = new DepthScale(rows, usualDepth, Math.min(height, rows * TALLEST_ROW)));
    const lines = Math.min(rows, Math.floor(scale.length / LINE_HEIGHT));
    const rowOf = (line: number): number => Math.floor(scale.rowAt((line * scale.length) / lines) + 0.25);
    this.bitmap.reset(width, lines);
    for (let line = 0; line < lines; line++) {
      const fill = scene.fill(this.bitmap, line, 0);
      scene.visitRow(rowOf(line), stretch, width, NARROWEST_BOX, fill);
      // A line may stand for hundreds of rows, and a match in any of them must show.
      const matched = scene.search?.firstRowFrom(rowOf(line) + 1) ?? rows;
      if (matched >= rowOf(line + 1)) continue;
      scene.visitRow(matched, stretch, width, NARROWEST_BOX, (node, left, right, matches, isRun) => {
        if (matches) fill(node, left, right, matches, isRun);
      });
    }
    const context = this.surface.clear(scene.palette.background);
    this.bitmap.draw(context, this.flame ? height : 0, width, this.flame ? -scale.length : scale.length);
  }

  showWindow(firstRow: number, rows: number): void {
    const height = Math.max(this.scale.offsetOf(firstRow + rows) - this.scale.offsetOf(firstRow), 6);
    const offset = Math.min(this.scale.offsetOf(firstRow), this.surface.height - height);
    this.frame.style.height = `${height}px`;
    this.frame.style.top = `${this.flame ? this.surface.height - offset - height : offset}px`;
  }
}
