// What follows from the profile and the state. Each step is computed when first
// needed, and again only when its inputs change.
import { type Amount, amountAt, functionRows } from "./data/functions";
import { invert } from "./data/invert";
import { lanesOf } from "./data/lanes";
import { Layout } from "./data/layout";
import { type Measure, type View, viewsOf } from "./data/measure";
import type { Profile } from "./data/profile";
import { findRecursions, fold } from "./data/recursion";
import { MatchedBoxes, matchSubjects } from "./data/search";
import { callTree, select, threadKey, tracksOf } from "./data/selection";
import { accumulate } from "./data/tree";
import { Palette } from "./palette";
import { initialState } from "./state";
import { Store, derived } from "./store";

export class App extends Store {
  readonly views: View[];
  private readonly prefersDark = matchMedia("(prefers-color-scheme: dark)");
  private chosenDark: boolean | undefined;

  constructor(readonly profile: Profile) {
    super(initialState(!profile.expandRecursion));
    this.views = viewsOf(profile);
    this.prefersDark.addEventListener("change", () => this.notify());
  }

  isDark(): boolean {
    // Asking the list that we listen to would swallow a change that it has not announced yet.
    return this.chosenDark ?? matchMedia(this.prefersDark.media).matches;
  }

  switchTheme(): void {
    this.chosenDark = !this.isDark();
    this.notify();
  }

  readonly palette = derived(
    () => [this.isDark()],
    () => {
      document.documentElement.dataset.theme = this.isDark() ? "dark" : "light";
      return new Palette(this.profile, this.isDark());
    },
  );

  view(): View {
    return this.views.find(({ id }) => id === this.state.event) ?? this.views[0];
  }

  measure(): Measure {
    const { measures } = this.view();
    return measures.find(({ noun }) => noun === this.state.weight) ?? measures[0];
  }

  readonly threads = derived(
    () => [this.measure(), this.state.process],
    () => lanesOf(tracksOf(this.profile, this.measure(), this.state.process), this.measure(), threadKey),
  );

  readonly selection = derived(
    () => [this.measure(), this.state.process, this.state.thread, this.state.stacks, this.state.range],
    () => select(this.profile, this.measure(), this.state),
  );

  /** What every share is a share of. */
  total(): Amount {
    return amountAt(this.selection().total, 0);
  }

  readonly calls = derived(
    () => [this.selection(), this.state.inlined, this.state.threads],
    () => callTree(this.profile, this.selection(), this.state),
  );

  readonly callTotals = derived(
    () => [this.calls()],
    () => accumulate(this.calls(), this.calls().self),
  );

  readonly functions = derived(
    () => [this.calls()],
    () => functionRows(this.profile, this.calls(), this.callTotals()),
  );

  private readonly recursions = derived(
    () => [this.calls()],
    () => findRecursions(this.calls(), this.profile.subjects.length),
  );

  private readonly topDown = derived(
    () => [this.calls(), this.state.fold, this.state.expanded.join()],
    () =>
      this.state.fold ? fold(this.calls(), this.recursions(), new Set(this.state.expanded)) : this.calls(),
  );

  readonly layout = derived(
    () => [this.topDown(), this.state.side, this.state.bottomUp && this.state.zoom?.hash],
    () => {
      const { bottomUp, zoom, side } = this.state;
      const omitted = 2 * (this.profile.subjects.length - 1);
      const tree = bottomUp ? invert(this.topDown(), zoom, omitted) : this.topDown();
      return new Layout(tree, this.profile.isDiff ? side : "both");
    },
  );

  readonly zoomed = derived(
    () => [this.layout(), this.state.zoom],
    () => this.layout().find(this.state.zoom),
  );

  /** Null, like matchedBoxes, while nothing is searched for. */
  readonly matchedSubjects = derived(
    () => [this.state.search],
    () => (this.state.search ? matchSubjects(this.profile, this.state.search) : null),
  );

  readonly matchedBoxes = derived(
    () => [this.layout(), this.matchedSubjects()],
    () => {
      const subjects = this.matchedSubjects();
      return subjects && new MatchedBoxes(this.layout(), subjects);
    },
  );
}
