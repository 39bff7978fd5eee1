// Puts the parts of the page together.
import type { App } from "../app";
import { handleKeys } from "../graph/keyboard";
import { handlePointer } from "../graph/pointer";
import { GraphView } from "../graph/view";
import { breadcrumbs } from "./breadcrumbs";
import { toggle } from "./controls";
import { h, onDrag, present } from "./dom";
import { footer } from "./footer";
import { functionDetails } from "./function-details";
import { functionTable } from "./function-table";
import { header } from "./header";
import { showHelp } from "./help";
import { inputNotes } from "./quality";
import { SearchBox } from "./search-box";
import { Timeline } from "./timeline";
import { flip, viewControls } from "./toolbar";

// On a narrower screen the table starts closed.
const ROOM_FOR_PANEL = 1200;

function emptyMessage(app: App): HTMLElement {
  return h(
    "div.message",
    h("h2", "This profile has no samples"),
    h("p", "The program may have been idle or too brief to sample, or a filter left nothing."),
    ...app.profile.inputs.flatMap(inputNotes),
  );
}

/** The function table and its details, and a switch for them. */
function panel(app: App): { element: HTMLElement; control: HTMLElement; flipOpen: () => void } {
  let open = innerWidth >= ROOM_FOR_PANEL;
  const isOpen = (): boolean => open;
  const flipOpen = (): void => {
    open = !open;
    app.notify();
  };
  const grip = h("div.grip");
  const element = h("aside", grip, functionTable(app, isOpen), functionDetails(app, isOpen));
  onDrag(grip, () => ({ move: (x) => (element.style.width = `${element.offsetWidth - x + 3}px`) }));
  app.watch(
    () => [open],
    () => (element.hidden = !open),
  );
  return {
    element,
    control: toggle(app, "Functions", "Show the function table", isOpen, flipOpen),
    flipOpen,
  };
}

export function buildPage(app: App, body: HTMLElement): void {
  if (app.views.length === 0) {
    body.append(header(app), emptyMessage(app));
    return;
  }
  const view = new GraphView(app);
  const search = new SearchBox(view);
  const table = panel(app);
  const hasTimes = !app.profile.isDiff && app.profile.inputs[0].span > 0;
  const graph = view.scroller.element;
  graph.tabIndex = 0;
  graph.setAttribute("role", "application");
  graph.setAttribute("aria-label", "Flame graph. The arrow keys move among its boxes.");
  body.append(
    ...present([
      header(app),
      hasTimes && new Timeline(app).element,
      h("div.toolbar", viewControls(app), search.element, table.control),
      h("main", h("div.stage", h("div.path", breadcrumbs(view), view.position), view.element), table.element),
      footer(view),
    ]),
  );
  handlePointer(view);
  handleKeys(view, {
    "/": () => search.focus(),
    n: () => search.step(1),
    N: () => search.step(-1),
    b: () => flip(app, "bottomUp"),
    f: () => flip(app, "flame"),
    r: () => flip(app, "fold"),
    t: table.flipOpen,
    "?": showHelp,
  });
}
