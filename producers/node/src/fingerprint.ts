import { createHash } from "node:crypto";
import { parse, spell } from "./decimal.js";

const PRIME = 2n ** 64n - 59n;
const DAY_MILLISECONDS = 86_400_000;

/** The sum of the rows' hashes, modulo a prime, so their order does not matter. It throws if it cannot be taken. */
export class Fingerprint {
  readonly #columns: string[];
  readonly #unseen: Set<string>;
  #sum = 0n;

  constructor(columns: string) {
    this.#columns = columns.split(",").map((column) => column.trim());
    this.#unseen = new Set(this.#columns);
  }

  add(row: Record<string, unknown> | null): void {
    let text = "v1";
    for (const column of this.#columns) {
      const value = row?.[column];
      if (value !== undefined) this.#unseen.delete(column);
      text += `|${fieldText(value)}`;
    }
    this.#sum = (this.#sum + createHash("md5").update(text).digest().readBigUInt64LE()) % PRIME;
  }

  result(rows: number): string {
    const [unseen] = this.#unseen;
    if (rows && unseen !== undefined) throw new RangeError(`no row has the column "${unseen}"`);
    return String(this.#sum);
  }
}

/** Spells a value by what it is, whatever its type, as every other producer does. */
function fieldText(value: unknown): string {
  if (value === null || value === undefined) return "~";
  if (typeof value === "string") return `${Buffer.byteLength(value)}:${value}`;
  if (typeof value === "number") return floatText(value);
  if (typeof value === "bigint" || typeof value === "boolean") return String(BigInt(value));
  if (value instanceof Uint8Array) return `x${Buffer.from(value).toString("hex")}`;
  if (value instanceof Date) {
    const moment = value.getTime();
    if (Number.isNaN(moment)) throw new RangeError("a Date is not valid");
    return String(moment % DAY_MILLISECONDS ? BigInt(moment) * 1000n : moment / DAY_MILLISECONDS);
  }
  // The usual decimal types write their exact digits from toJSON.
  const digits = (value as { toJSON?(): unknown }).toJSON?.();
  const text = typeof digits === "string" && shortest(digits);
  if (!text) throw new TypeError(`a value of type ${typeof value} has no agreed text to hash`);
  return text;
}

function floatText(value: number): string {
  const size = Math.abs(value);
  if (Number.isNaN(value)) return "~";
  if (size < 2 ** 63 && Number.isInteger(value)) return String(BigInt(value));
  const short = size >= 1e-15 && size < 1e15 && value.toPrecision(15);
  const text = short && Number(short) === value && shortest(short);
  return text || `f${new BigInt64Array(Float64Array.of(value).buffer)[0]}`;
}

/** A number with no exponent and no trailing zeros. */
export function shortest(digits: string): string | undefined {
  const number = parse(digits);
  return number && (number.scale ? spell(number).replace(/\.?0+$/, "") : spell(number));
}
