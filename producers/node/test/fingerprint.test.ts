import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Decimal } from "decimal.js";
import { Tally } from "../src/index.js";

interface Vector {
  name: string;
  measure: string;
  types: string[];
  rows: (string | null)[][];
  expected: string;
  microseconds?: boolean;
}

const READERS: Record<string, (text: string) => unknown> = {
  integer: BigInt,
  decimal: (text) => new Decimal(text),
  float: Number,
  text: String,
  boolean: JSON.parse,
  date: (text) => new Date(text),
  timestamp: (text) => new Date(text),
  bytes: (text) => Buffer.from(text, "hex"),
};

function measure(name: string, rows: object[]) {
  const [tally, log] = [new Tally(name), [] as string[]];
  for (const row of rows) tally.add(row);
  return { value: tally.figures((message) => log.push(message)).measures[name], log: log.join() };
}

const file = new URL("../../../../schemas/conformance/fingerprints.json", import.meta.url);
const vectors: Vector[] = JSON.parse(readFileSync(file, "utf8")).cases;
for (const vector of vectors.filter(({ microseconds }) => !microseconds)) {
  test(`fingerprint: ${vector.name}`, () => {
    const field = (text: string | null, i: number) => (text === null ? null : READERS[vector.types[i] ?? ""]?.(text));
    const rows = vector.rows.map((row) => Object.fromEntries(row.map((text, i) => ["abc"[i], field(text, i)])));
    assert.deepEqual(measure(vector.measure, rows), { value: vector.expected, log: "" });
  });
}

for (const [cause, row] of [
  ["no row has", { a: 1 }],
  ["no agreed text", { a: 1, b: [1] }],
  ["not valid", { a: 1, b: new Date("never") }],
] as const) {
  test(`a fingerprint that cannot be taken is left out: ${cause}`, () => {
    const { value, log } = measure("fingerprint(a,b)", [row]);
    assert.equal(value, undefined);
    assert.match(log, new RegExp(cause));
  });
}
