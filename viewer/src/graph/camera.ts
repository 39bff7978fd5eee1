// The part of the graph that is in sight, which glides to where it is sent.
import type { Viewport } from "./painter";

const GLIDE_MS = 180;

export class Camera {
  target: Viewport = { x: 0, width: 1, row: 0 };
  private origin = this.target;
  private start = -Infinity;

  jump(to: Viewport): void {
    this.target = to;
    this.start = -Infinity;
  }

  glide(to: Viewport): void {
    this.origin = this.now();
    this.jump(to);
    if (!matchMedia("(prefers-reduced-motion: reduce)").matches) this.start = performance.now();
  }

  /** The target itself once it has arrived. */
  now(): Viewport {
    const left = (1 - (performance.now() - this.start) / GLIDE_MS) ** 3;
    if (left <= 0) return this.target;
    const { origin, target } = this;
    // The scale changes evenly, not the width, so that the boxes move evenly on the screen.
    const width = 1 / (left / origin.width + (1 - left) / target.width);
    const x = width * ((left * origin.x) / origin.width + ((1 - left) * target.x) / target.width);
    return { x, width, row: left * origin.row + (1 - left) * target.row };
  }
}
