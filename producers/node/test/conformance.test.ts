import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { canonical } from "../src/canonical.js";
import { Tally } from "../src/index.js";
import { parseExactly, within } from "./exact.js";

interface MeasureVector {
  type: "integer" | "decimal" | "float" | "text";
  values: (string | null)[];
  repeat?: number;
  expected: Record<string, string>;
  most_rounding?: string;
}

const CELLS = { integer: BigInt, float: Number, text: String, decimal: (text: string) => ({ toJSON: () => text }) };

function kit<Vector>(name: string): (Vector & { name: string })[] {
  return JSON.parse(readFileSync(new URL(`../../../../schemas/conformance/${name}.json`, import.meta.url), "utf8"))
    .cases;
}

for (const vector of kit<{ message: string; canonical: string; sha256: string }>("hashes")) {
  test(`hash: ${vector.name}`, () => {
    const form = canonical(parseExactly(vector.message));
    assert.equal(form, vector.canonical);
    assert.equal(createHash("sha256").update(form).digest("hex"), vector.sha256);
  });
}

for (const vector of kit<MeasureVector>("measures")) {
  test(`measure: ${vector.name}`, () => {
    const tally = new Tally(...Object.keys(vector.expected));
    for (let i = 0; i < (vector.repeat ?? 1); i++) {
      for (const text of vector.values) tally.add({ a: text === null ? null : CELLS[vector.type](text) });
    }
    const { measures, rounding } = tally.figures(() => {});
    for (const [name, want] of Object.entries(vector.expected)) {
      assert.ok(within(String(measures[name]), want, rounding[name]), `${name} is ${measures[name]}`);
      assert.ok(within(rounding[name] ?? "0", "0", vector.most_rounding), `${name} has a bound of ${rounding[name]}`);
    }
  });
}
