import type { Warn } from "./warnings.js";

/** Figures by name, such as "count" or "sum(amount)". Give an exact decimal as text, a bigint or a decimal type. */
export type Measures = Record<string, number | bigint | string | { toJSON(): string }>;

/** A checkpoint's measures and, for sums of floats, how far rounding may have moved each. */
export interface Figures {
  measures: Measures;
  rounding: Record<string, string>;
  /** The event's fields that hold its groups. */
  grouping?: Record<string, unknown>;
}

/** A float sum below this would need more digits than a value may have. */
export const NEGLIGIBLE = 1e-30;

/** A float sum made elsewhere is trusted to twelve digits, unless its step says otherwise. */
const FOREIGN_ROUNDING = 1e-12;

export function figuresOf(given: Measures, warn: Warn): Figures {
  const figures: Figures = { measures: {}, rounding: {} };
  for (const [name, value] of Object.entries(given ?? {})) {
    if (value === null || value === undefined) {
      warn(`${name} has no value, so it is left out; a sum over no rows is 0`);
      continue;
    }
    figures.measures[name] = value;
    const isFloat = typeof value === "number" && Number.isFinite(value) && !Number.isSafeInteger(value);
    if (isFloat && /^(abs_)?sum\(/.test(name)) figures.rounding[name] = bound(Math.abs(value) * FOREIGN_ROUNDING);
  }
  return figures;
}

export function bound(size: number): string {
  return Math.max(size, NEGLIGIBLE).toExponential(2);
}
