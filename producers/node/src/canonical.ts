const EVENT_BYTES = 1 << 20;
const NESTING = 64;
const TOO_BIG = "it is larger than 1 MiB, which is the limit";

/** The form that an event's hash is taken of: keys and strings as in RFC 8785, numbers as written. */
export function canonical(event: unknown): string {
  let form = "";
  for (const piece of pieces(event, 1)) {
    form += piece;
    if (form.length > EVENT_BYTES) throw new RangeError(TOO_BIG);
  }
  if (Buffer.byteLength(form) > EVENT_BYTES) throw new RangeError(TOO_BIG);
  return form;
}

function* pieces(given: unknown, depth: number): Generator<string> {
  const value = plain(given);
  if (typeof value !== "object" || value === null) {
    yield scalar(value);
  } else if (isRawJson(value)) {
    yield value.rawJSON;
  } else if (depth > NESTING) {
    throw new RangeError("it holds itself, or is nested more than 64 levels deep");
  } else if (Array.isArray(value)) {
    yield "[";
    for (const [index, item] of value.entries()) {
      if (index) yield ",";
      yield* pieces(item, depth + 1);
    }
    yield "]";
  } else {
    const fields = Object.entries(value).filter(([, item]) => item !== undefined);
    yield "{";
    // Strings compare by UTF-16 code unit, as the RFC asks.
    for (const [index, [key, item]] of fields.sort(([a], [b]) => (a < b ? -1 : 1)).entries()) {
      yield `${index ? "," : ""}${scalar(key)}:`;
      yield* pieces(item, depth + 1);
    }
    yield "}";
  }
}

/** JSON.stringify would write an empty object for a Map, a Set or an Error. */
function plain(value: unknown): unknown {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Error) return String(value);
  const toJSON = (value as { toJSON?: unknown } | null | undefined)?.toJSON;
  return typeof value === "object" && typeof toJSON === "function" ? toJSON.call(value) : value;
}

function scalar(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.toWellFormed());
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && !Number.isFinite(value)) return `"${value}"`;
  return JSON.stringify(value) ?? "null";
}

/** What JSON.rawJSON makes. Its shape is tested because Node 20 has no JSON.isRawJSON. */
function isRawJson(value: object): value is { rawJSON: string } {
  const text = (value as { rawJSON?: unknown }).rawJSON;
  return typeof text === "string" && Object.getPrototypeOf(value) === null && Object.isFrozen(value);
}
