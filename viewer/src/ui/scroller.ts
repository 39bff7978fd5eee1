import { h } from "./dom";
import { Surface } from "./surface";

// Browsers lay out nothing much taller. Taller contents scroll faster instead.
const TALLEST_SPACER = 8_000_000;

/** A canvas that stays put while the browser scrolls past it, with its own feel for wheels and fingers. */
export class Scroller {
  readonly element: HTMLElement;
  readonly surface: Surface;
  private readonly spacer = h("div");
  private range = 0;
  private fromBottom = false;
  private expectedTop = 0;

  /** `onScroll` gets the distance from the start of the contents. */
  constructor(onScroll: (offset: number) => void, onResize: () => void) {
    this.surface = new Surface(onResize);
    this.element = h("div.scroller", this.surface.canvas, this.spacer);
    this.element.addEventListener("scroll", () => {
      const top = this.element.scrollTop;
      if (top === this.expectedTop || this.range === 0 || this.element.clientHeight === 0) return;
      this.expectedTop = top;
      const share = Math.max(0, Math.min(top / Math.min(this.range, TALLEST_SPACER), 1));
      onScroll((this.fromBottom ? 1 - share : share) * this.range);
    });
  }

  show(contentHeight: number, offset: number, fromBottom: boolean): void {
    this.range = Math.max(0, contentHeight - this.surface.height);
    this.fromBottom = fromBottom;
    const spacerHeight = Math.min(this.range, TALLEST_SPACER);
    this.spacer.style.height = `${spacerHeight}px`;
    const top = ((fromBottom ? this.range - offset : offset) / (this.range || 1)) * spacerHeight;
    // Setting it would stop a fling.
    if (Math.abs(top - this.element.scrollTop) >= 1) this.element.scrollTop = top;
    this.expectedTop = this.element.scrollTop;
  }
}
