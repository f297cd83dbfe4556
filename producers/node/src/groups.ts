import type { Figures } from "./figures.js";
import { shortest } from "./fingerprint.js";
import { describe, type Warn } from "./warnings.js";

const MOST_GROUPS = 5000;

type Key = (string | null)[];

/** The rows of one group. */
export interface Part {
  add(row: object): void;
  figures(): Figures;
}

/** A tally's rows, by their values in some columns. */
export class Groups {
  readonly #by = new Set<string>();
  readonly #partitionBy = new Set<string>();
  readonly #seen = new Set<string>();
  readonly #found = new Map<string, { key: Key; part: Part }>();
  readonly #newPart: () => Part;
  #problem: string | undefined;

  constructor(newPart: () => Part) {
    this.#newPart = newPart;
  }

  include(columns: string[], arePartitions: boolean): void {
    for (const column of columns) {
      this.#by.add(column);
      if (arePartitions) this.#partitionBy.add(column);
    }
  }

  add(row: object): void {
    if (!this.#by.size || this.#problem) return;
    try {
      const key = [...this.#by].map((column) => {
        const value = (row as Record<string, unknown> | null)?.[column];
        if (value !== undefined) this.#seen.add(column);
        return keyText(value);
      });
      const name = JSON.stringify(key);
      const group = this.#found.get(name) ?? { key, part: this.#newPart() };
      if (this.#found.set(name, group).size > MOST_GROUPS)
        throw new RangeError(`there are more than ${MOST_GROUPS} groups, which is the limit`);
      group.part.add(row);
    } catch (cause) {
      this.#problem = describe(cause);
    }
  }

  /**
   * Groups that could not be taken are left out. The ledger then rejects the event, and the run shows a gap:
   * the totals alone would pass for a write of the whole dataset.
   */
  fields(totals: Figures, warn: Warn): Record<string, unknown> | undefined {
    if (!this.#by.size) return undefined;
    const fields = { by: [...this.#by], partition_by: this.#partitionBy.size ? [...this.#partitionBy] : undefined };
    const unseen = this.#found.size ? fields.by.find((column) => !this.#seen.has(column)) : undefined;
    const problem = this.#problem ?? (unseen && `no row has the column "${unseen}"`);
    if (problem) {
      warn(`the groups cannot be taken, so the checkpoint will be rejected: ${problem}`);
      return fields;
    }
    const groups = [...this.#found.values()].map(({ key, part }) => {
      const { measures, rounding } = part.figures();
      const shared = Object.entries(measures).filter(([name]) => name in totals.measures);
      return {
        key,
        measures: Object.fromEntries(shared),
        rounding: Object.keys(rounding).length ? rounding : undefined,
      };
    });
    return { ...fields, groups };
  }
}

/** Spells a value as every other producer does. */
function keyText(value: unknown): string | null {
  if (value === null || value === undefined || Number.isNaN(value)) return null;
  if (typeof value === "string" || typeof value === "bigint" || typeof value === "boolean") return String(value);
  if (value instanceof Date) return value.toISOString().replace(/(T00:00:00\.000|\.?0*)Z$/, "");
  const digits = typeof value === "number" ? String(value) : (value as { toJSON?(): unknown }).toJSON?.();
  const text = typeof digits === "string" && shortest(digits);
  if (!text) throw new TypeError(`a value of type ${typeof value} cannot be the key of a group`);
  return text;
}
