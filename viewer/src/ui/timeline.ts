// Each thread's weight over time. Dragging selects a range, and a click on a name its thread.
import type { App } from "../app";
import { type Lane, histogram } from "../data/lanes";
import type { Track } from "../data/profile";
import type { Range } from "../data/selection";
import { formatDuration } from "../format";
import { derived } from "../store";
import { CLOSE_ICON } from "./dialog";
import { type Drag, button, h, icon, onDrag } from "./dom";
import { laneName } from "./pickers";
import { Scroller } from "./scroller";

const LANE_HEIGHT = 18;
const LONE_LANE_HEIGHT = 28;
const MOST_LANES = 4.5;
const SHORTEST_DRAG = 3;
// While a selection takes longer than this to show, it waits for the end of the drag.
const LIVE_LIMIT_MS = 30;

/** Round times, at least `least` apart. */
function ticks(span: number, least: number): { time: number; label: string }[] {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const [size, unit] = step >= 1e5 ? [1e6, "s"] : step >= 100 ? [1e3, "ms"] : [1, "µs"];
  return Array.from({ length: Math.floor((span - least / 2) / step) + 1 }, (_, i) => ({
    time: i * step,
    label: i === 0 ? "0" : `${Number(((i * step) / size).toFixed(1))} ${unit}`,
  }));
}

export class Timeline {
  readonly element: HTMLElement;
  private readonly scroller: Scroller;
  private readonly axis = h("div.axis");
  private readonly band = h("div.band");
  private readonly span: number;
  private offset = 0;

  constructor(private readonly app: App) {
    this.span = app.profile.inputs[0].span;
    this.scroller = new Scroller(
      (offset) => {
        this.offset = offset;
        this.draw();
      },
      () => this.draw(),
    );
    this.element = h(
      "section.timeline",
      { "aria-label": "Timeline" },
      this.axis,
      this.scroller.element,
      this.band,
    );
    onDrag(this.scroller.surface.canvas, (x, y) => (x < this.gutter ? this.pressName(y) : this.dragRange(x)));
    onDrag(this.axis, (x) => (x < this.gutter ? null : this.dragRange(x)));
    app.watch(
      () => [this.lanes(), app.palette(), app.state.thread, app.state.range],
      () => this.draw(),
    );
  }

  private get gutter(): number {
    return Math.min(170, Math.round(this.scroller.surface.width * 0.27));
  }

  private get plotWidth(): number {
    return this.scroller.surface.width - this.gutter - 12;
  }

  private get laneHeight(): number {
    return this.lanes().length > 1 ? LANE_HEIGHT : LONE_LANE_HEIGHT;
  }

  private xOf(time: number): number {
    return this.gutter + (Math.min(time, this.span) / this.span) * this.plotWidth;
  }

  private timeAt(x: number): number {
    return Math.round(Math.max(0, Math.min((x - this.gutter) / this.plotWidth, 1)) * this.span);
  }

  private readonly lanes = derived(
    () => [this.app.threads()],
    (): Lane[] => {
      const threads = this.app.threads();
      const all = { key: "", comm: "", weight: 0, tracks: threads.flatMap((lane) => lane.tracks) };
      return threads.length > 1 ? [all, ...threads] : threads;
    },
  );

  /** Gives each lane's running and waiting weights. They are computed when a lane comes into sight. */
  private readonly bars = derived(
    () => [this.lanes(), this.plotWidth],
    () => {
      // Slices that hold only a sample or two would show noise.
      const most = this.lanes()[0].tracks.reduce((sum, track) => sum + track.time.length, 0);
      const hasWaits = this.app.measure().events.some(({ kind }) => kind === "off-cpu");
      const count = Math.ceil(Math.min(this.plotWidth / 2, hasWaits ? Infinity : Math.max(most / 12, 50)));
      const sum = (tracks: Track[]): Float64Array => histogram(tracks, this.app.measure(), this.span, count);
      const known = new Map<Lane, { all: Float64Array; running: Float64Array; peak: number }>();
      return (lane: Lane) => {
        let bars = known.get(lane);
        if (!bars) {
          const all = sum(lane.tracks);
          const running = hasWaits ? sum(lane.tracks.filter(({ event }) => event.kind !== "off-cpu")) : all;
          known.set(lane, (bars = { all, running, peak: all.reduce((a, b) => Math.max(a, b), 0) }));
        }
        return bars;
      };
    },
  );

  private pressName(y: number): Drag {
    const key = this.lanes().at(Math.floor((y + this.offset) / this.laneHeight))?.key ?? "";
    return {
      move: () => undefined,
      end: (cancelled) => {
        if (!cancelled) this.app.update({ thread: key === this.app.state.thread ? "" : key, row: null });
      },
    };
  }

  private dragRange(from: number): Drag {
    const original = this.app.state.range;
    let range: Range | null = null;
    let isLive = true;
    return {
      move: (x) => {
        const [start, end] = [this.timeAt(Math.min(from, x)), this.timeAt(Math.max(from, x))];
        if (start === end || (!range && Math.abs(x - from) < SHORTEST_DRAG)) return;
        range = [start, end];
        const began = performance.now();
        if (isLive) this.app.update({ range, row: null }, "preview");
        isLive &&= performance.now() - began < LIVE_LIMIT_MS;
        this.showRange(range);
      },
      end: (cancelled) => {
        if (cancelled) this.app.update({ range: original }, "preview");
        else if (range ?? original) this.app.update({ range, row: null });
        this.draw();
      },
    };
  }

  private showRange(range: Range | null): void {
    this.band.hidden = !range;
    const marks = ticks(this.span, (80 / this.plotWidth) * this.span).map(({ time, label }) => {
      const mark = h("span.tick", label);
      mark.style.left = `${this.xOf(time)}px`;
      return mark;
    });
    this.axis.replaceChildren(...marks);
    if (!range) return;
    this.band.style.left = `${this.xOf(range[0])}px`;
    this.band.style.width = `${this.xOf(range[1]) - this.xOf(range[0])}px`;
    const clear = button(
      () => this.app.update({ range: null, row: null }),
      { class: "range", title: "Clear the time range" },
      range.map((time) => formatDuration(time * 1000)).join(" – "),
      icon(CLOSE_ICON),
    );
    this.axis.append(clear);
  }

  private draw(): void {
    const { surface, element } = this.scroller;
    const lanes = this.lanes();
    element.style.height = `${Math.max(1, Math.min(lanes.length, MOST_LANES)) * this.laneHeight}px`;
    if (surface.width === 0) return;
    const context = surface.clear(this.app.palette().background);
    const height = lanes.length * this.laneHeight;
    this.offset = Math.max(0, Math.min(this.offset, height - surface.height));
    const end = Math.min(lanes.length, (this.offset + surface.height) / this.laneHeight);
    for (let i = Math.floor(this.offset / this.laneHeight); i < end; i++) {
      this.drawLane(context, lanes[i], Math.round(i * this.laneHeight - this.offset));
    }
    this.scroller.show(height, this.offset, false);
    this.showRange(this.app.state.range);
  }

  private drawLane(context: CanvasRenderingContext2D, lane: Lane, top: number): void {
    const palette = this.app.palette();
    const { thread } = this.app.state;
    const { gutter, plotWidth, laneHeight } = this;
    const isAll = lane !== this.app.threads()[0] && lane === this.lanes()[0];
    const isChosen = lane.key === thread;
    context.font = `${isChosen && this.lanes().length > 1 ? 600 : 400} 11px ${palette.font}`;
    context.textBaseline = "middle";
    context.fillStyle = isChosen ? palette.text : palette.muted;
    context.fillText(isAll ? "All threads" : laneName(lane.comm, lane.key), 12, top + laneHeight / 2 + 1);
    context.fillStyle = palette.background;
    context.fillRect(gutter - 6, top, plotWidth + 18, laneHeight);
    context.fillStyle = palette.line;
    context.fillRect(gutter, top + laneHeight - 1, plotWidth, 1);

    const { all, running, peak } = this.bars()(lane);
    // Threads share the busiest one's scale, so that a quiet thread looks quiet.
    const scale = (laneHeight - 3) / Math.max(peak, this.bars()(this.app.threads()[0]).peak);
    const edge = (bin: number): number => this.scroller.surface.snap(gutter + (bin * plotWidth) / all.length);
    const drawBars = (weights: Float64Array, colour: string): void => {
      context.fillStyle = colour;
      weights.forEach((weight, bin) => {
        const height = weight > 0 ? Math.max(1, weight * scale) : 0;
        context.fillRect(edge(bin), top + laneHeight - 1 - height, edge(bin + 1) - edge(bin), height);
      });
    };
    context.globalAlpha = thread === "" || isChosen ? 1 : 0.35;
    if (running !== all) drawBars(all, palette.ofStyle("sleeping"));
    drawBars(running, palette.activity);
    context.globalAlpha = 1;
  }
}
