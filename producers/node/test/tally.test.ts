import assert from "node:assert/strict";
import { test } from "node:test";
import { Decimal } from "decimal.js";
import { figuresOf } from "../src/figures.js";
import { Tally } from "../src/index.js";
import { within } from "./exact.js";

function measure(name: string, values: unknown[]) {
  const [tally, log] = [new Tally(name), [] as string[]];
  for (const a of values) tally.add({ a });
  return { ...tally.figures((message) => log.push(message)), log: log.join() };
}

test("whole numbers, text and decimal types add exactly", () => {
  assert.deepEqual(measure("sum(a)", [Number.MAX_SAFE_INTEGER, 2n, "0.25", new Decimal("1e-20"), undefined]), {
    measures: { count: 5, "sum(a)": "9007199254740993.25000000000000000001" },
    rounding: {},
    log: "",
  });
});

for (const [cause, name, values] of [
  ["takes only", "median(a)", [1]],
  ["no row has", "sum(b)", [1]],
  ["type boolean", "sum(a)", [1, true, 2]],
  ["no agreed text", "crc32(a)", [1.5]],
  ["no value is a number", "sum(a)", ["1,50"]],
  ["100 digits", "sum(a)", [1e300]],
] as const) {
  test(`a measure that cannot be taken is left out: ${cause}`, () => {
    const { measures, log } = measure(name, [...values]);
    assert.deepEqual(Object.keys(measures), ["count"]);
    assert.match(log, new RegExp(cause));
  });
}

test("a float aggregate balances, yet a lost cent shows", () => {
  const rows = new Array<number>(1_000_000).fill(19.99);
  const { measures, rounding } = measure("sum(a)", rows);
  assert.ok(within(String(measures["sum(a)"]), String(rows.reduce((a, b) => a + b)), rounding["sum(a)"]));
  assert.ok(Number(rounding["sum(a)"]) < 0.004);
});

test("only a float sum from elsewhere has rounding", () => {
  const { rounding } = figuresOf({ "sum(a)": 1000.1, "sum(b)": "1000.1", "sum(c)": 1000 }, assert.fail);
  assert.deepEqual(rounding, { "sum(a)": "1.00e-9" });
});
