// Holds the state, keeps the browser's history in step with it, and tells the page of changes.
import { type State, fromFragment, toFragment } from "./state";

/** Whether a change is a step for Back, amends the present step, or is still under way. */
type Change = "step" | "amend" | "preview";

// Browsers refuse a flood of changes to the history.
const AMEND_DELAY_MS = 200;
const IDLE_DELAY_MS = 40;

/** A function that gives what `compute` gives, but calls it only when one of the `inputs` has changed. */
export function derived<T>(inputs: () => readonly unknown[], compute: () => T): () => T {
  let last: { inputs: readonly unknown[]; value: T } | undefined;
  return () => {
    const now = inputs();
    if (!last || last.inputs.some((input, i) => input !== now[i])) last = { inputs: now, value: compute() };
    return last.value;
  };
}

export class Store {
  state: State;
  private readonly watchers: (() => void)[] = [];
  private readonly idleWatchers: (() => void)[] = [];
  private idleTimer = 0;
  private amended: State | null = null;
  private amendTimer = 0;

  constructor(private readonly initial: State) {
    this.state = fromFragment(location.hash.slice(1), initial, initial);
    addEventListener("popstate", () => {
      this.amended = null;
      this.state = fromFragment(location.hash.slice(1), initial, this.state);
      this.notify();
    });
  }

  update(patch: Partial<State>, change: Change = "step"): void {
    this.state = { ...this.state, ...patch };
    if (change === "step") {
      this.saveAmended();
      this.save(this.state, "pushState");
    } else if (change === "amend") {
      this.amended = this.state;
      clearTimeout(this.amendTimer);
      this.amendTimer = setTimeout(() => this.saveAmended(), AMEND_DELAY_MS);
    }
    this.notify();
  }

  /** Calls `render` at the next notify(), and whenever one of the `inputs` has changed. */
  watch(inputs: () => readonly unknown[], render: () => void): void {
    this.watchers.push(derived(inputs, render));
  }

  /** The same, once the graph is on the screen and at rest. */
  watchIdly(inputs: () => readonly unknown[], render: () => void): void {
    this.idleWatchers.push(derived(inputs, render));
  }

  postponeIdleWork(): void {
    clearTimeout(this.idleTimer);
    this.idleTimer = setTimeout(() => this.idleWatchers.forEach((watcher) => watcher()), IDLE_DELAY_MS);
  }

  notify(): void {
    for (const watcher of this.watchers) watcher();
    requestAnimationFrame(() => this.postponeIdleWork());
  }

  private saveAmended(): void {
    if (this.amended) this.save(this.amended, "replaceState");
    this.amended = null;
  }

  private save(state: State, method: "pushState" | "replaceState"): void {
    const fragment = toFragment(state, this.initial);
    if (fragment === location.hash.slice(1)) return;
    try {
      history[method](null, "", `#${fragment}`);
    } catch {
      // A sandboxed preview has no history of its own. The page works without.
    }
  }
}
