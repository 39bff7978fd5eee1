// Fits names into boxes.
import type { Profile } from "../data/profile";
import { rowName, shortForms } from "../names";

const LONGEST_LABEL = 600;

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
    let text = "";
    for (let level = 0; level < 4; level++) {
      text = rowName(symbols, (subject) => this.form(subject, level));
      if (this.fitting(text, room) === text.length) return text;
    }
    const length = this.fitting(text, room - this.widthOf("…"));
    return length < 2 ? "" : `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…`;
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
