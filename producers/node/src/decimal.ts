export const MOST_DIGITS = 100;

const NUMBER = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i;

/** `units` divided by ten to the power of `scale`, which is never negative. */
export interface Decimal {
  readonly units: bigint;
  readonly scale: number;
}

export function whole(value: bigint | number): Decimal {
  return { units: BigInt(value), scale: 0 };
}

export function parse(text: string): Decimal | undefined {
  const parts = text.length <= 4 * MOST_DIGITS && NUMBER.exec(text);
  if (!parts) return undefined;
  const [, sign, digits, fraction = "", exponent = "0"] = parts;
  return widened({ units: BigInt(`${sign}${digits}${fraction}`), scale: fraction.length - Number(exponent) }, 0);
}

export function add(a: Decimal, b: Decimal): Decimal {
  const scale = Math.max(a.scale, b.scale);
  return { units: widened(a, scale).units + widened(b, scale).units, scale };
}

export function absolute({ units, scale }: Decimal): Decimal {
  return { units: units < 0n ? -units : units, scale };
}

export function truncated({ units, scale }: Decimal): Decimal {
  return whole(units / 10n ** BigInt(scale));
}

/** Goes half away from zero. */
export function rounded(value: Decimal, scale: number): Decimal {
  if (value.scale <= scale) return value;
  const step = 10n ** BigInt(value.scale - scale);
  return { units: (value.units + (value.units < 0n ? -step : step) / 2n) / step, scale };
}

export function spell(value: Decimal): string {
  const digits = String(absolute(value).units).padStart(value.scale + 1, "0");
  const point = digits.length - value.scale;
  return `${value.units < 0n ? "-" : ""}${digits.slice(0, point)}${value.scale ? "." : ""}${digits.slice(point)}`;
}

function widened(value: Decimal, scale: number): Decimal {
  return scale > value.scale ? { units: value.units * 10n ** BigInt(scale - value.scale), scale } : value;
}
