// The graph on the page: what is in sight, and what the pointer and the keyboard point at.
import type { App } from "../app";
import type { Layout } from "../data/layout";
import { subjectOf } from "../data/profile";
import { formatCount } from "../format";
import type { State } from "../state";
import { derived } from "../store";
import { h } from "../ui/dom";
import { Scroller } from "../ui/scroller";
import { Camera } from "./camera";
import { Labels } from "./labels";
import { Minimap } from "./minimap";
import { openingRow } from "./opening";
import { LABEL_SIZE, type Marks, Painter, ROW_HEIGHT, badgeWidth } from "./painter";
import { Scene } from "./scene";

// Rows that less than this share of the width reaches are left for a closer zoom.
const FAINTEST_SHARE = 1 / 1500;

export interface Hit {
  node: number;
  /** Whether a click there folds or expands a recursion. */
  toggles: boolean;
}

export class GraphView {
  readonly element: HTMLElement;
  readonly scroller: Scroller;
  readonly marks: Marks = { hovered: -1, cursor: -1 };
  /** Called when the boxes have moved under the pointer, and when the cursor has moved. */
  onMove = (): void => undefined;
  onCursor = (): void => undefined;

  private readonly camera = new Camera();
  private readonly labels: Labels;
  private readonly minimap: Minimap;
  /** Says which rows are in sight. */
  readonly position = h("div.position");
  private readonly empty = h("div.message", h("p", "No samples match this selection."));
  private shown: { layout: Layout; zoomed: number } | undefined;
  private isDrawPending = false;

  constructor(readonly app: App) {
    this.labels = new Labels(app.profile, `${LABEL_SIZE} ${app.palette().font}`);
    this.scroller = new Scroller(
      (offset) => this.scrollTo(offset / ROW_HEIGHT),
      () => this.aim(),
    );
    this.minimap = new Minimap(
      (row) => this.scrollTo(row - this.visibleRows / 2),
      () => this.requestDraw(),
    );
    this.element = h("div.graph", this.scroller.element, this.minimap.element, this.empty);
    app.watch(
      () => [app.layout(), app.zoomed(), app.state.row, app.state.flame],
      () => this.aim(),
    );
    app.watch(
      () => [app.palette(), app.matchedBoxes(), app.state.selected],
      () => this.requestDraw(),
    );
  }

  get visibleRows(): number {
    return this.scroller.surface.height / ROW_HEIGHT;
  }

  get firstRow(): number {
    return this.camera.target.row;
  }

  hit(x: number, y: number): Hit | null {
    const { width, height } = this.scroller.surface;
    const layout = this.app.layout();
    const view = this.camera.now();
    const row = Math.floor(view.row + (this.app.state.flame ? height - y : y) / ROW_HEIGHT);
    const node = layout.nodeAt(row, view.x + (x / width) * view.width);
    if (node < 0) return null;
    const recursion = layout.tree.recursions.get(node);
    if (!recursion) return { node, toggles: false };
    const left = Math.max(0, ((layout.x[node] - view.x) / view.width) * width);
    const isWide = (layout.width[node] / view.width) * width >= badgeWidth(this.labels, recursion);
    // A narrow box shows no arrow, so a click on it zooms as on any other.
    const toggles = isWide && (!recursion.expanded || x - left <= badgeWidth(this.labels, recursion));
    return { node, toggles };
  }

  scrollTo(row: number): void {
    this.camera.jump({ ...this.camera.target, row: this.clamped(row) });
    this.app.update({ row: Math.round(this.firstRow) }, "amend");
    this.aim();
  }

  /** The rows stay where they are if the subtree is in sight then. */
  zoomTo(node: number): void {
    const layout = this.app.layout();
    const depth = layout.depth[node];
    const overflow = layout.rowsReachedBy(node, FAINTEST_SHARE) - this.visibleRows;
    const wanted = Math.min(Math.max(this.firstRow, Math.ceil(overflow)), depth - 2);
    const row = node === 0 ? null : Math.max(0, Math.round(Math.min(Math.max(wanted, this.firstRow), depth)));
    this.marks.cursor = node === 0 ? -1 : node;
    this.app.update({ zoom: layout.keyOf(node), row, ...this.selecting(node) });
    this.onCursor();
  }

  toggleRecursion(node: number): void {
    const layout = this.app.layout();
    const recursion = layout.tree.recursions.get(node);
    if (!recursion) return;
    const others = this.app.state.expanded.filter((subject) => subject !== recursion.head);
    const zoomed = this.app.zoomed();
    this.marks.cursor = node;
    this.app.update({
      expanded: recursion.expanded ? others : [...others, recursion.head],
      // The paths below the recursion change.
      zoom: layout.keyOf(layout.depth[zoomed] > layout.depth[node] ? node : zoomed),
      row: Math.round(this.firstRow),
    });
  }

  /** Also selects its function, and brings it into sight, with `margin` rows to spare. */
  moveCursor(node: number, margin = 2): void {
    const layout = this.app.layout();
    const zoomed = this.app.zoomed();
    const depth = layout.depth[node];
    const overlaps = (a: number, b: number): boolean =>
      layout.x[a] < layout.x[b] + layout.width[b] * (1 - 1e-9);
    const zoom = overlaps(node, zoomed) && overlaps(zoomed, node) ? this.app.state.zoom : null;
    const lowest = Math.ceil(depth + 1 + margin - this.visibleRows);
    const row = Math.max(0, Math.round(Math.min(Math.max(this.firstRow, lowest), depth - margin)));
    this.marks.cursor = node;
    this.app.update({ zoom, row, ...this.selecting(node) }, "amend");
    this.aim();
    this.onCursor();
  }

  requestDraw(): void {
    if (this.isDrawPending) return;
    this.isDrawPending = true;
    requestAnimationFrame(() => {
      this.isDrawPending = false;
      this.draw();
    });
  }

  private selecting(node: number): Pick<State, "selected"> {
    const subject = subjectOf(this.scene().symbols(node)[0]);
    const { role } = this.app.profile.subjects[subject];
    return { selected: role === "function" || role === "truncated" ? subject : 0 };
  }

  private readonly scene = derived(
    () => [this.app.layout(), this.app.palette(), this.app.matchedBoxes()],
    () => new Scene(this.app),
  );

  private rows(): number {
    const layout = this.app.layout();
    const cursorRow = this.marks.cursor < 0 ? 0 : layout.depth[this.marks.cursor];
    return Math.max(layout.rowsReachedBy(this.app.zoomed(), FAINTEST_SHARE), cursorRow + 1);
  }

  private clamped(row: number): number {
    return Math.max(0, Math.min(row, this.rows() + 1 - this.visibleRows));
  }

  /** Points the camera at what the state asks for. */
  private aim(): void {
    const layout = this.app.layout();
    const zoomed = this.app.zoomed();
    const { shown, marks } = this;
    this.shown = { layout, zoomed };
    if (shown && shown.layout !== layout) {
      marks.cursor = (marks.cursor > 0 && layout.find(shown.layout.keyOf(marks.cursor))) || -1;
      this.onCursor();
    }
    const wanted =
      this.app.state.row ?? openingRow(layout, zoomed, this.visibleRows, this.app.state.bottomUp);
    // The state has whole rows, and scrolling is smooth.
    const row = this.clamped(this.app.state.row === Math.round(this.firstRow) ? this.firstRow : wanted);
    const target = { x: layout.x[zoomed], width: layout.width[zoomed] || 1, row };
    if (shown?.layout === layout && shown.zoomed !== zoomed) this.camera.glide(target);
    else if (shown?.layout === layout) this.camera.target = target;
    else this.camera.jump(target);
    this.empty.hidden = layout.width[0] > 0;
    this.onMove();
    this.requestDraw();
  }

  private readonly paintMinimap = derived(
    () => [this.scene(), this.app.zoomed(), this.rows(), this.app.state.flame, this.minimap.height],
    () => this.minimap.paint(this.scene(), this.camera.target, this.rows() + 1),
  );

  private draw(): void {
    const { surface } = this.scroller;
    if (surface.width === 0) return;
    const view = this.camera.now();
    const rows = this.rows();
    new Painter(surface, this.scene(), this.labels, this.marks).paint(view);
    this.scroller.show((rows + 1) * ROW_HEIGHT, this.firstRow * ROW_HEIGHT, this.app.state.flame);
    // The first frame of a glide has all the new labels to fit.
    if (view === this.camera.target) this.paintMinimap();
    this.minimap.showWindow(view.row, Math.min(this.visibleRows, rows + 1));

    const last = Math.min(rows, Math.floor(this.firstRow + this.visibleRows));
    const first = Math.round(this.firstRow) + 1;
    this.position.hidden = rows <= this.visibleRows;
    this.position.textContent = `Rows ${formatCount(first)}–${formatCount(last)} of ${formatCount(rows)}`;
    if (view === this.camera.target) return;
    this.requestDraw();
    this.app.postponeIdleWork();
  }
}
