// How many stacks are whole, why the others are not, and what to do about it.
import type { Input } from "../data/profile";
import { capitalized, counted, formatCount, formatDuration, formatShare } from "../format";
import { figures } from "./describe";
import { openDialog } from "./dialog";
import { type Child, button, h, present } from "./dom";

const withUserSide = (input: Input): number => input.samples - input.kernelOnly;

function summary(input: Input): string {
  const isUnknown = input.unverified > 0 && input.unverified === withUserSide(input);
  const shares = isUnknown ? "Stacks unverified" : capitalized(input.shares);
  return input.lost > 0 ? `${shares}, ${formatCount(input.lost)} lost` : shares;
}

function meter(input: Input): HTMLElement {
  const truncated = withUserSide(input) - input.whole - input.joined - input.unverified;
  const parts = { whole: input.whole, joined: input.joined, truncated, unverified: input.unverified };
  const bars = Object.entries(parts).map(([name, samples]) => {
    const bar = h("i", { class: name });
    bar.style.flexGrow = String(samples);
    return samples > 0 && bar;
  });
  return h("span.meter", ...bars);
}

function qualityTable(input: Input): HTMLElement {
  const row = (
    name: string,
    samples: number,
    isShare: boolean,
    meaning: string,
    remedy = "",
  ): Child | false =>
    samples > 0 &&
    h(
      "tr",
      h("th", name),
      h("td.number", formatCount(samples)),
      h("td.number", isShare && formatShare(samples, withUserSide(input))),
      h("td", meaning, remedy !== "" && h("p.muted", remedy)),
    );
  return h(
    "table.reasons",
    row("Whole", input.whole, true, "The walk reached the outermost frame."),
    row(
      "Joined",
      input.joined,
      true,
      "The older frames were not copied at the sample's instant. Drawn hatched.",
    ),
    ...input.truncations.map(({ marker, samples, cause, remedy }) =>
      row(marker, samples, true, `${capitalized(cause)}.`, remedy),
    ),
    row("Unverified", input.unverified, true, "The input does not say whether these stacks are whole."),
    row("Kernel-only", input.kernelOnly, false, "These samples have no user side."),
    row("Lost", input.lost, false, "These samples never arrived, and are not drawn."),
  );
}

export function inputNotes(input: Input): HTMLElement[] {
  const notes = [...input.notes];
  if (input.resolution > 0) {
    notes.push(
      `Samples up to ${formatDuration(input.resolution * 1000)} apart are added up on the timeline.`,
    );
  }
  return notes.map((note) => h("p.note", note));
}

function details(input: Input, heading: string): Child[] {
  return present<Child>([
    heading !== "" && h("h3", heading),
    qualityTable(input),
    ...inputNotes(input),
    figures([
      ["File", input.name],
      ["Deepest stack", `${counted(input.maxDepth, "frames")}, not counting inlined calls`],
      ...input.properties.map(([name, value]) => [capitalized(name), value] as const),
    ]),
  ]);
}

export function qualityButton(inputs: Input[]): HTMLElement {
  const headings = inputs.length > 1 ? ["Before", "After"] : [""];
  const open = (): void =>
    openDialog(
      "Stack quality",
      inputs.flatMap((input, i) => details(input, headings[i])),
    );
  const notes = inputs.reduce((sum, input) => sum + input.notes.length, 0);
  return button(
    open,
    { class: "quality", title: "Stack quality, and facts about the recording" },
    meter(inputs[inputs.length - 1]),
    h("span.shares", [...new Set(inputs.map(summary))].join(" → ")),
    notes > 0 && h("span.count", counted(notes, "notes")),
  );
}
