// Boxes as lines of pixels, one line for each row, which are then stretched to the rows'
// height. A dense graph has 20,000 boxes in sight: too many to draw one by one in a frame.
import { h } from "../ui/dom";

export class Bitmap {
  private readonly canvas = h("canvas");
  private image = new ImageData(1, 1);
  private pixels = new DataView(this.image.data.buffer);

  /** Makes it transparent. */
  reset(width: number, lines: number): void {
    const size = { width: Math.max(1, width), height: Math.max(1, lines) };
    if (size.width === this.image.width && size.height === this.image.height) {
      this.image.data.fill(0);
      return;
    }
    Object.assign(this.canvas, size);
    this.image = new ImageData(size.width, size.height);
    this.pixels = new DataView(this.image.data.buffer);
  }

  /** From pixel `from` up to `to`, with a colour as 0xRRGGBB and an opacity from 0 to 1. */
  fill(line: number, from: number, to: number, colour: number, opacity: number): void {
    const { pixels } = this;
    const { width } = this.image;
    const rgba = (colour << 8) | (255 * opacity);
    const end = 4 * (line * width + Math.min(to, width));
    for (let at = 4 * (line * width + from); at < end; at += 4) pixels.setInt32(at, rgba);
  }

  /** Draws the lines between `top` and `top + height`, across `width`. A negative height turns them over. */
  draw(context: CanvasRenderingContext2D, top: number, width: number, height: number): void {
    this.canvas.getContext("2d")?.putImageData(this.image, 0, 0);
    context.save();
    context.imageSmoothingEnabled = false;
    context.transform(1, 0, 0, Math.sign(height), 0, top);
    context.drawImage(this.canvas, 0, 0, width, Math.abs(height));
    context.restore();
  }
}
