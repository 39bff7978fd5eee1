import { h } from "./dom";

/** A canvas as large as the style sheet makes it, drawn on in CSS pixels and sharp on any screen. */
export class Surface {
  readonly canvas = h("canvas");
  width = 0;
  height = 0;
  private readonly context: CanvasRenderingContext2D;
  private ratio = 1;

  constructor(onResize: () => void) {
    const context = this.canvas.getContext("2d", { alpha: false });
    if (!context) throw new Error("the browser gives no canvas");
    this.context = context;
    this.canvas.style.opacity = "0";
    new ResizeObserver(() => {
      this.width = this.canvas.clientWidth;
      this.height = this.canvas.clientHeight;
      if (this.width > 0) onResize();
    }).observe(this.canvas);
  }

  clear(colour: string): CanvasRenderingContext2D {
    const { canvas, context } = this;
    this.ratio = devicePixelRatio;
    const width = Math.round(this.width * this.ratio);
    const height = Math.round(this.height * this.ratio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    // An opaque canvas is black until it is first drawn on.
    canvas.style.opacity = "";
    context.setTransform(this.ratio, 0, 0, this.ratio, 0, 0);
    // No ligatures, which would turn "0x10" into a product.
    context.textRendering = "optimizeSpeed";
    context.fillStyle = colour;
    context.fillRect(0, 0, this.width + 1, this.height + 1);
    return context;
  }

  /** To the nearest edge of a pixel of the screen. */
  snap(coordinate: number): number {
    return Math.round(coordinate * this.ratio) / this.ratio;
  }
}
