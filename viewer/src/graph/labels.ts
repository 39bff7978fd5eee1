// Fits names into boxes.
import type { Profile } from "../data/profile";
import { rowName, shortForms } from "../names";

const LONGEST_LABEL = 600;
const [WHOLE, PLAIN, TWO_PARTS, LAST_PART] = [0, 1, 2, 3];

export class Labels {
  private readonly forms = new Map<number, string[]>();
  // Adding up the widths of characters is many times faster than measuring each text.
  private readonly widths = new Float32Array(0x10000);
  private readonly ruler = document.createElement("canvas").getContext("2d");

  constructor(
    private readonly profile: Profile,
    font: string,
  ) {
    if (this.ruler) this.ruler.font = font;
  }

  /** The longest form of the row's name that fits, or else the start of the shortest. */
  fit(symbols: number[], room: number): string {
    const named = (level: number): string => rowName(symbols, (subject) => this.form(subject, level));
    for (const level of [WHOLE, PLAIN, TWO_PARTS]) {
      const text = named(level);
      if (this.fitting(text, room) === text.length) return text;
    }
    const last = named(LAST_PART);
    if (this.fitting(last, room) < last.length) return this.cut(last, room, 2);
    // "run" says less than "PassMana…run".
    const scope = symbols.length === 1 ? named(TWO_PARTS).slice(0, -last.length) : "";
    return this.cut(scope, room - this.widthOf(last), 5) + last;
  }

  widthOf(text: string): number {
    let width = 0;
    for (let i = 0; i < text.length; i++) width += this.characterWidth(text.charCodeAt(i));
    return width;
  }

  private form(subject: number, level: number): string {
    const forms = this.forms.get(subject) ?? shortForms(this.profile.subjects[subject].name);
    this.forms.set(subject, forms);
    return forms[level];
  }

  /** The start of `text` and an ellipsis, or nothing if fewer than `least` characters fit. */
  private cut(text: string, room: number, least: number): string {
    const length = this.fitting(text, room - this.widthOf("…"));
    return length < least ? "" : `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…`;
  }

  /** How many characters fit. */
  private fitting(text: string, room: number): number {
    const most = Math.min(text.length, LONGEST_LABEL);
    let length = 0;
    while (length < most && (room -= this.characterWidth(text.charCodeAt(length))) >= 0) length++;
    return length;
  }

  private characterWidth(code: number): number {
    return (this.widths[code] ||= this.ruler?.measureText(String.fromCharCode(code)).width ?? 7);
  }
}
