import type { Figures } from "./figures.js";
import { Fingerprint } from "./fingerprint.js";
import { Total } from "./total.js";
import { describe, type Warn } from "./warnings.js";

const NAME = /^(count|crc32|fingerprint|(?:abs_)?(?:trunc_)?sum)\((.+)\)$/s;

/**
 * Measures rows as they pass, in constant memory.
 *
 * A measure that cannot be taken is left out with a warning, so the ledger shows it as unchecked.
 */
export class Tally {
  readonly #measures = new Map<string, { column: string; total: Total; seen: boolean }>();
  readonly #fingerprints = new Map<string, Fingerprint>();
  readonly #problems = new Map<string, string>();
  #rows = 0;

  /**
   * Counts rows, and takes each of count(c), sum(c), abs_sum(c), trunc_sum(c), abs_trunc_sum(c), crc32(c)
   * and fingerprint(c,…) that is named.
   */
  constructor(...measures: string[]) {
    for (const name of measures) {
      const [, kind, column] = NAME.exec(name) ?? [];
      if (kind === "fingerprint" && column) this.#fingerprints.set(name, new Fingerprint(column));
      else if (kind && column) this.#measures.set(name, { column, total: new Total(kind), seen: false });
      else if (name !== "count")
        this.#problems.set(name, "a Tally takes only counts, sums, crc32 and fingerprints, such as sum(amount)");
    }
  }

  /** Measures one row. A value is a number, a bigint, text, a decimal type or null. */
  add(row: object = {}): void {
    this.#rows += 1;
    for (const [name, measure] of this.#measures) {
      try {
        const value = (row as Record<string, unknown> | null)?.[measure.column];
        measure.seen ||= value !== undefined;
        measure.total.add(value);
      } catch (cause) {
        this.#measures.delete(name);
        this.#problems.set(name, describe(cause));
      }
    }
    for (const [name, fingerprint] of this.#fingerprints) {
      try {
        fingerprint.add(row as Record<string, unknown> | null);
      } catch (cause) {
        this.#fingerprints.delete(name);
        this.#problems.set(name, describe(cause));
      }
    }
  }

  /** @internal */
  figures(warn: Warn): Figures {
    const figures: Figures = { measures: { count: this.#rows }, rounding: {} };
    for (const [name, problem] of this.#problems) warn(`${name} is left out: ${problem}`);
    for (const [name, { total, seen }] of this.#measures) {
      try {
        // A misspelt column would balance at zero for ever.
        if (this.#rows && !seen) throw new RangeError("no row has that column");
        const { value, rounding } = total.result();
        if (total.skipped) warn(`${name} skips text that is not a number`);
        figures.measures[name] = value;
        if (rounding) figures.rounding[name] = rounding;
      } catch (cause) {
        warn(`${name} is left out: ${describe(cause)}`);
      }
    }
    for (const [name, fingerprint] of this.#fingerprints) {
      try {
        figures.measures[name] = fingerprint.result(this.#rows);
      } catch (cause) {
        warn(`${name} is left out: ${describe(cause)}`);
      }
    }
    return figures;
  }
}
