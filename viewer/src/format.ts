// Figures as text, spelled as the command line spells them.
import type { Amount } from "./data/functions";
import type { Measure } from "./data/measure";

export function formatCount(count: number): string {
  if (count < 1000) return String(Math.round(count * 100) / 100);
  return count.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function formatDuration(nanoseconds: number): string {
  if (nanoseconds < 1e3) return `${nanoseconds.toFixed(0)} ns`;
  if (nanoseconds < 1e6) return `${(nanoseconds / 1e3).toFixed(1)} µs`;
  if (nanoseconds < 1e9) return `${(nanoseconds / 1e6).toFixed(1)} ms`;
  return `${(nanoseconds / 1e9).toFixed(2)} s`;
}

function formatSize(bytes: number): string {
  if (bytes < 1024) return `${bytes.toFixed(0)} B`;
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), 6);
  const value = bytes / 1024 ** power;
  return `${value.toFixed(value >= 100 || Number.isInteger(value) ? 0 : 1)} ${"KMGTPE"[power - 1]}iB`;
}

/** Never rounds to 100% or 0% unless it is so. */
export function formatShare(part: number, whole: number): string {
  if (part <= 0 || whole <= 0) return "0%";
  // Sums of fractions differ in their last bits with the order of adding.
  if (part >= whole * (1 - 1e-12)) return "100%";
  const percent = (100 * part) / whole;
  if (percent < 0.01) return "<0.01%";
  return percent < 0.1 || percent > 99.9
    ? `${Math.min(percent, 99.99).toFixed(2)}%`
    : `${percent.toFixed(1)}%`;
}

export function counted(count: number, plural: string): string {
  return `${formatCount(count)} ${count === 1 ? plural.slice(0, -1) : plural}`;
}

/** "1,024" or "3.2 ms". */
export function formatBare(weight: number, { unit }: Measure): string {
  if (unit === "nanoseconds") return formatDuration(weight);
  return unit === "bytes" ? formatSize(weight) : formatCount(weight);
}

/** "1,024 samples" or "3.2 ms". */
export function formatWeight(weight: number, measure: Measure): string {
  return measure.unit === "count" ? counted(weight, measure.noun) : formatBare(weight, measure);
}

/** In a difference. */
export const beforeOf = ({ all, part }: Amount): number => Math.max(0, all - part);
export const changeOf = (amount: Amount): number => amount.part - beforeOf(amount);

const signOf = (change: number): string => (change > 0 ? "+" : change < 0 ? "−" : "");

export function formatChange(amount: Amount, measure: Measure): string {
  const change = changeOf(amount);
  return change === 0 ? "0" : signOf(change) + formatBare(Math.abs(change), measure);
}

export function formatRelativeChange(amount: Amount): string {
  const change = changeOf(amount);
  if (change === 0) return "same";
  if (amount.part === 0) return "gone";
  if (beforeOf(amount) === 0) return "new";
  return `${signOf(change)}${((100 * Math.abs(change)) / beforeOf(amount)).toFixed(1)}%`;
}

/** "12 samples (3.4%)", or in a difference "12 → 15 samples (+25.0%)". */
export function formatAmount(amount: Amount, total: Amount, measure: Measure, isDiff: boolean): string {
  if (!isDiff) return `${formatWeight(amount.all, measure)} (${formatShare(amount.all, total.all)})`;
  const before = formatBare(beforeOf(amount), measure);
  return `${before} → ${formatWeight(amount.part, measure)} (${formatRelativeChange(amount)})`;
}

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);
