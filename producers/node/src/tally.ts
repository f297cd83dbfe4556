import type { Figures } from "./figures.js";
import { Fingerprint } from "./fingerprint.js";
import { Groups } from "./groups.js";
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
  readonly #groups: Groups;
  #rows = 0;

  /**
   * Counts rows, and takes each of count(c), sum(c), abs_sum(c), trunc_sum(c), abs_trunc_sum(c), crc32(c)
   * and fingerprint(c,…) that is named.
   */
  constructor(...measures: string[]) {
    this.#groups = new Groups(() => {
      const part = new Tally(...measures);
      // The whole has warned already, and a group's rows may all lack a column.
      return { add: (row) => part.add(row), figures: () => part.#measured(() => {}, 0) };
    });
    for (const name of measures) {
      const [, kind, column] = NAME.exec(name) ?? [];
      if (kind === "fingerprint" && column) this.#fingerprints.set(name, new Fingerprint(column));
      else if (kind && column) this.#measures.set(name, { column, total: new Total(kind), seen: false });
      else if (name !== "count")
        this.#problems.set(name, "a Tally takes only counts, sums, crc32 and fingerprints, such as sum(amount)");
    }
  }

  /** Takes the measures for each group of rows too. Call it before the first `add`. */
  by(...columns: string[]): this {
    this.#groups.include(columns, false);
    return this;
  }

  /** A `by` whose groups are the partitions that the checkpoint reads or writes. */
  partitionBy(...columns: string[]): this {
    this.#groups.include(columns, true);
    return this;
  }

  /** Measures one row. A value is a number, a bigint, text, a decimal type or null. */
  add(row: object = {}): void {
    this.#rows += 1;
    this.#groups.add(row);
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
    const totals = this.#measured(warn, this.#rows);
    const grouping = this.#groups.fields(totals, warn);
    return grouping ? { ...totals, grouping } : totals;
  }

  /** With any `rows`, a column that none of them has is a mistake. */
  #measured(warn: Warn, rows: number): Figures {
    const figures: Figures = { measures: { count: this.#rows }, rounding: {} };
    for (const [name, problem] of this.#problems) warn(`${name} is left out: ${problem}`);
    for (const [name, { total, seen }] of this.#measures) {
      try {
        // A misspelt column would balance at zero for ever.
        if (rows && !seen) throw new RangeError("no row has that column");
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
        figures.measures[name] = fingerprint.result(rows);
      } catch (cause) {
        warn(`${name} is left out: ${describe(cause)}`);
      }
    }
    return figures;
  }
}
