import { crc32 } from "node:zlib";
import { absolute, add, type Decimal, MOST_DIGITS, parse, rounded, spell, truncated, whole } from "./decimal.js";
import { bound, NEGLIGIBLE } from "./figures.js";

/** Text is read as Atum reads it. */
const TEXT_PLACES = 18;

/** One measure of one column. Its methods throw to say why it cannot be taken. */
export class Total {
  readonly #function: string;
  readonly #absolute: boolean;
  readonly #truncates: boolean;
  #exact = whole(0);
  // Floats are summed by Neumaier's method, so the error does not grow with the number of rows.
  #floats = 0;
  #lost = 0;
  #magnitude = 0;
  #infinite = 0;
  #floatRows = 0;
  #added = false;
  /** Some text was not a number. */
  skipped = false;

  constructor(name: string) {
    this.#function = name;
    this.#absolute = name.startsWith("abs_");
    this.#truncates = name.endsWith("trunc_sum");
  }

  add(value: unknown): void {
    if (value === null || value === undefined || Number.isNaN(value)) return;
    if (this.#function === "count") this.#addExact(whole(1));
    else if (this.#function === "crc32") this.#addExact(whole(crc32(hashed(value))));
    else if (isWhole(value)) this.#addExact(whole(value as bigint | number));
    else if (typeof value === "number") this.#addFloat(this.#absolute ? Math.abs(value) : value);
    else if (typeof value === "string") this.#addText(value.replace(/^[ \t\r\n]+|[ \t\r\n]+$/g, ""), TEXT_PLACES);
    else this.#addText(digitsOf(value), MOST_DIGITS);
  }

  result(): { value: string; rounding?: string } {
    if (this.#infinite !== 0) return { value: String(this.#infinite) };
    if (this.skipped && !this.#added) throw new RangeError('no value is a number like "1234.50"');
    const tooLong = new RangeError("it needs more than 100 digits");
    if (this.#magnitude >= 1e99) throw tooLong;
    const floats = this.#floats + this.#lost;
    const value = spell(add(this.#exact, (Math.abs(floats) >= NEGLIGIBLE && parse(String(floats))) || whole(0)));
    if (value.length > MOST_DIGITS) throw tooLong;
    return { value, rounding: this.#magnitude ? bound(floatError(this.#floatRows, this.#magnitude)) : undefined };
  }

  #addText(text: string, places: number): void {
    const value = parse(text);
    if (value) this.#addExact(rounded(value, places));
    else if (text) this.skipped = true;
  }

  #addExact(value: Decimal): void {
    const term = this.#absolute ? absolute(value) : value;
    this.#exact = add(this.#exact, this.#truncates ? truncated(term) : term);
    this.#added = true;
  }

  #addFloat(value: number): void {
    if (!Number.isFinite(value)) {
      this.#infinite += value;
    } else if (this.#truncates) {
      this.#addExact(whole(Math.trunc(value)));
    } else {
      const [before, sum] = [this.#floats, this.#floats + value];
      this.#lost += Math.abs(before) >= Math.abs(value) ? before - sum + value : value - sum + before;
      this.#floats = sum;
      this.#magnitude += Math.abs(value);
      this.#floatRows += 1;
      this.#added = true;
    }
  }
}

/**
 * Covers reading, summing and printing, and the drift of sums that the job makes of the same values. That drift
 * usually grows with the root of the rows. Its worst case is allowed as far as a lost cent stays visible.
 */
function floatError(rows: number, magnitude: number): number {
  const unit = magnitude * 2 ** -53;
  return 8 * unit + Math.max(Math.sqrt(rows) * unit, Math.min(rows * unit, 0.002));
}

function isWhole(value: unknown): boolean {
  return typeof value === "bigint" || Number.isSafeInteger(value);
}

/** The usual decimal types write their exact digits from toJSON. */
function digitsOf(value: unknown): string {
  const text = (value as { toJSON?(): unknown }).toJSON?.();
  if (typeof text !== "string") throw new TypeError(`a value of type ${typeof value} is not a number`);
  return text;
}

function hashed(value: unknown): string | Uint8Array {
  if (value instanceof Uint8Array) return value;
  if (typeof value === "string" || typeof value === "boolean" || isWhole(value)) return String(value);
  throw new TypeError(`a value of type ${typeof value} has no agreed text to hash`);
}
