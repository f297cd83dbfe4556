import { Decimal } from "decimal.js";
import { parse } from "lossless-json";

const Wide = Decimal.clone({ precision: 1000 });

/** Reads a vector's message, with each number in the form that JSON.rawJSON gives. */
export function parseExactly(message: string): Record<string, unknown> {
  const raw = (rawJSON: string) => Object.freeze(Object.assign(Object.create(null), { rawJSON }));
  return parse(message, null, raw) as Record<string, unknown>;
}

export function within(got: string, want: string, bound = "0"): boolean {
  return got === want || new Wide(got).minus(want).abs().lte(bound);
}
