// Builds elements. Strings become text nodes, and are never parsed as markup.

export type Child = Node | string;
type Absent = false | null | undefined;
type Attributes = Record<string, string>;
type ElementOf<Selector> =
  Selector extends `${infer Tag extends keyof HTMLElementTagNameMap}${"" | `.${string}`}`
    ? HTMLElementTagNameMap[Tag]
    : never;
type Built<Selector> = Selector extends keyof HTMLElementTagNameMap
  ? HTMLElementTagNameMap[Selector]
  : ElementOf<Selector>;

export function present<T>(items: (T | Absent)[]): T[] {
  return items.filter((item): item is T => item !== false && item !== null && item !== undefined);
}

/** h("div.note", { title: "..." }, "text", child). */
export function h<Selector extends string>(
  selector: Selector,
  ...contents: (Child | Attributes | Absent)[]
): Built<Selector> {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const content of present(contents)) {
    if (typeof content === "string" || content instanceof Node) element.append(content);
    else for (const [name, value] of Object.entries(content)) element.setAttribute(name, value);
  }
  return element as Built<Selector>;
}

export function button(onClick: () => void, ...contents: (Child | Attributes | Absent)[]): HTMLButtonElement {
  const element = h("button", { type: "button" }, ...contents);
  element.addEventListener("click", onClick);
  return element;
}

export function swatch(background: string): HTMLElement {
  const element = h("i.swatch");
  element.style.background = background;
  return element;
}

/** A line drawing on a grid of 16 by 16. */
export function icon(path: string): SVGElement {
  const create = (tag: string): SVGElement => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = create("svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(create("path")).setAttribute("d", path);
  return svg;
}

export interface Drag {
  move(x: number, y: number): void;
  end?(cancelled: boolean): void;
}

/** Coordinates are from the element's corner. `move` is called for the press too. */
export function onDrag(element: HTMLElement, begin: (x: number, y: number) => Drag | null): void {
  let drag: Drag | null = null;
  const place = (event: PointerEvent): [number, number] => {
    const { left, top } = element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  element.addEventListener("pointerdown", (event) => {
    drag = event.button === 0 ? begin(...place(event)) : null;
    if (drag) element.setPointerCapture(event.pointerId);
    drag?.move(...place(event));
  });
  element.addEventListener("pointermove", (event) => drag?.move(...place(event)));
  for (const type of ["pointerup", "pointercancel"]) {
    element.addEventListener(type, () => {
      drag?.end?.(type === "pointercancel");
      drag = null;
    });
  }
}
