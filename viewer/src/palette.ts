// The colours of one theme: those of the profile's styles, and those of the style sheet.
// A number is 0xRRGGBB, and a string is CSS.
import type { Amount } from "./data/functions";
import { type Profile, type Style, isInlined, subjectOf } from "./data/profile";
import { extendHash } from "./data/tree";
import { beforeOf, changeOf } from "./format";
import { familyOf } from "./names";

const CHANGE_STEPS = 16;

function mix(from: number, to: number, share: number): number {
  const channel = (shift: number): number =>
    Math.round(((from >> shift) & 255) * (1 - share) + ((to >> shift) & 255) * share) << shift;
  return channel(16) | channel(8) | channel(0);
}

const css = (colour: number): string => `#${colour.toString(16).padStart(6, "0")}`;

const fromCss = (colour: string): number => parseInt(colour.slice(1), 16);

/** From -1 to 1, and always the same for a text. */
function jitter(text: string): number {
  let hash = 0;
  for (let i = Math.max(0, text.length - 100); i < text.length; i++)
    hash = extendHash(hash, text.charCodeAt(i));
  return (hash & 255) / 127.5 - 1;
}

function stripes(colour: string): CanvasPattern | string {
  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const context = tile.getContext("2d");
  if (!context) return colour;
  context.fillStyle = colour;
  for (let y = 0; y < 6; y++) for (const x of [6 - y, 7 - y]) context.fillRect(x % 6, y, 1, 1);
  return context.createPattern(tile, "repeat") ?? colour;
}

export class Palette {
  private readonly sheet = getComputedStyle(document.documentElement);
  readonly background = this.variable("--surface");
  readonly text = this.variable("--text");
  readonly muted = this.variable("--muted");
  readonly line = this.variable("--line");
  readonly accent = this.variable("--accent");
  readonly match = fromCss(this.variable("--match"));
  readonly dimmed = fromCss(this.variable("--dimmed"));
  readonly activity = this.variable("--activity");
  readonly hatching = stripes(this.variable("--hatch"));
  readonly font = this.variable("--font");
  private readonly symbols = new Map<number, number>();
  private readonly changes: number[];

  constructor(
    private readonly profile: Profile,
    private readonly dark: boolean,
  ) {
    this.changes = Array.from({ length: 2 * CHANGE_STEPS + 1 }, (_, i) => {
      const change = i / CHANGE_STEPS - 1;
      return mix(this.named("unchanged"), this.named(change > 0 ? "grew" : "shrank"), Math.abs(change));
    });
  }

  /** A CSS background with the range of shades that the style's boxes have. */
  ofLegend(name: string, inlined: boolean): string {
    if (name !== "native") return this.ofStyle(name, inlined);
    const shades = [-1, 0, 1].map((amount) =>
      css(this.faded(this.warmed(this.named(name), amount), inlined)),
    );
    return `linear-gradient(135deg, ${shades.join()})`;
  }

  ofStyle(name: string, inlined = false): string {
    return css(this.faded(this.named(name), inlined));
  }

  ofKind(symbol: number): number {
    return this.faded(this.base(this.profile.subjects[subjectOf(symbol)].style), isInlined(symbol));
  }

  /** Its kind's colour, varied a little so that neighbours stand apart. */
  ofSymbol(symbol: number): number {
    let colour = this.symbols.get(symbol);
    if (colour === undefined) {
      const { name, module, style, role } = this.profile.subjects[subjectOf(symbol)];
      let shade = this.base(style);
      if (role === "function") {
        const family = jitter(module + familyOf(name));
        if (style.name === "native") shade = this.warmed(shade, family);
        const paleness = style.name === "native" ? 0.07 : 0.12 + 0.08 * family;
        shade = mix(
          shade,
          this.dark ? 0 : 0xffffff,
          (this.dark ? 0.6 : 1) * (paleness + 0.05 * jitter(name)),
        );
      }
      colour = this.faded(shade, isInlined(symbol));
      this.symbols.set(symbol, colour);
    }
    return colour;
  }

  /** A box of a few `pixels` is paler: its change is mostly the noise of sampling. */
  ofChange(amount: Amount, pixels: number): number {
    const emphasis = Math.min(1, 0.3 + 0.05 * pixels);
    const change = (emphasis * changeOf(amount)) / (Math.max(amount.part, beforeOf(amount)) || 1);
    return this.changes[Math.round((change + 1) * CHANGE_STEPS)];
  }

  private variable(name: string): string {
    return this.sheet.getPropertyValue(name).trim();
  }

  private base(style: Style): number {
    return this.dark ? style.dark : style.light;
  }

  private named(name: string): number {
    const style = this.profile.styles.get(name);
    return style ? this.base(style) : 0;
  }

  /** Towards yellow (1) or red (-1). Most boxes are native, and need the widest range. */
  private warmed(colour: number, amount: number): number {
    const [yellow, red] = this.dark ? [0x86682c, 0x9a4a38] : [0xf3d277, 0xf8a184];
    return mix(colour, amount > 0 ? yellow : red, 0.8 * Math.abs(amount));
  }

  private faded(colour: number, inlined: boolean): number {
    return inlined ? mix(colour, this.dark ? 0x17191d : 0xffffff, this.dark ? 0.38 : 0.55) : colour;
  }
}
