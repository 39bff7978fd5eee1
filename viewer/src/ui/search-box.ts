import { matchedAmount } from "../data/search";
import { formatRelativeChange, formatShare } from "../format";
import type { GraphView } from "../graph/view";
import { derived } from "../store";
import { amountText } from "./describe";
import { h, icon } from "./dom";

const SEARCH_ICON = "M10.5 10.5l3.5 3.5M12 7A5 5 0 1 1 2 7a5 5 0 0 1 10 0z";

export class SearchBox {
  readonly element: HTMLElement;
  private readonly share = h("output.matched");
  private readonly input = h("input", {
    type: "search",
    placeholder: "Search (regular expression)",
    "aria-label": "Search",
    spellcheck: "false",
    autocapitalize: "off",
  });

  constructor(private readonly view: GraphView) {
    const { app } = view;
    const { input } = this;
    this.element = h("label.search", icon(SEARCH_ICON), input, this.share);
    input.addEventListener("input", () =>
      app.update({ search: input.value }, app.state.search && input.value ? "amend" : "step"),
    );
    input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
      if (event.key === "Escape") app.update({ search: "" });
      if (event.key === "Escape" || event.key === "ArrowDown") view.scroller.element.focus();
    });
    app.watch(
      () => [app.calls(), app.matchedSubjects()],
      () => this.render(),
    );
  }

  focus(): void {
    this.input.focus();
    this.input.select();
  }

  /** To the next (1) or previous (-1) match, from the widest to the narrowest. */
  step(direction: number): void {
    const nodes = this.matches();
    const at = nodes.indexOf(this.view.marks.cursor);
    const node = nodes.at(at < 0 ? Math.min(direction, 0) : (at + direction) % nodes.length);
    if (node !== undefined) this.view.moveCursor(node, Math.floor(this.view.visibleRows / 4));
  }

  private readonly matches = derived(
    () => [this.view.app.matchedBoxes()],
    () => this.view.app.matchedBoxes()?.nodes() ?? [],
  );

  private render(): void {
    const { app } = this.view;
    if (this.input.value !== app.state.search) this.input.value = app.state.search;
    const subjects = app.matchedSubjects();
    this.share.hidden = !subjects;
    if (!subjects) return;
    const amount = matchedAmount(app.calls(), subjects);
    const share = app.profile.isDiff
      ? formatRelativeChange(amount)
      : formatShare(amount.all, app.total().all);
    this.share.textContent = amount.all > 0 ? `Matched: ${share}` : "No match";
    this.share.title = amountText(app, amount);
  }
}
