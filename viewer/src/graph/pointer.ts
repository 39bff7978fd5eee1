// Hovering shows a box's figures, and a click zooms to it or expands its recursion.
import { h } from "../ui/dom";
import { describeNode } from "./tooltip";
import type { GraphView, Hit } from "./view";

const TOOLTIP_GAP = 14;

export function handlePointer(view: GraphView): void {
  const { canvas } = view.scroller.surface;
  const tooltip = h("div.tooltip", { role: "tooltip", hidden: "" });
  view.element.append(tooltip);

  let shown: Hit | null = null;
  const hover = (hit: Hit | null): void => {
    if (hit?.node === shown?.node && hit?.toggles === shown?.toggles) return;
    shown = hit;
    tooltip.hidden = !hit;
    canvas.style.cursor = hit ? "pointer" : "";
    if (hit) tooltip.replaceChildren(...describeNode(view.app, hit));
    view.marks.hovered = hit?.node ?? -1;
    view.requestDraw();
  };
  view.onMove = () => hover(null);

  canvas.addEventListener("pointerleave", view.onMove);
  canvas.addEventListener("pointermove", (event) => {
    if (event.pointerType === "touch") return;
    hover(view.hit(event.offsetX, event.offsetY));
    const left = Math.min(event.clientX + TOOLTIP_GAP, innerWidth - tooltip.offsetWidth - 8);
    const below = event.clientY + TOOLTIP_GAP;
    const top = below + tooltip.offsetHeight < innerHeight ? below : event.clientY - tooltip.offsetHeight - 8;
    tooltip.style.translate = `${Math.max(0, left)}px ${Math.max(0, top)}px`;
  });
  canvas.addEventListener("click", (event) => {
    // The second half of a double click would land on whatever the first moved there.
    if (event.detail > 1) return;
    const hit = view.hit(event.offsetX, event.offsetY);
    if (hit?.toggles) view.toggleRecursion(hit.node);
    else if (hit) view.zoomTo(hit.node);
  });
}
