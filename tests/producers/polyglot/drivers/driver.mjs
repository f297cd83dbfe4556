// The Node side of the end-to-end tests: driver.mjs SCENARIO JOB [ARGUMENT...]

import { existsSync } from "node:fs";
import { text } from "node:stream/consumers";
import { GRID, Tally, withRun } from "tallystick";
import { parseExactly } from "./exact.mjs";

const [scenario, job, ...rest] = process.argv.slice(2);

const input = async () => (await text(process.stdin)).split("\n").filter(Boolean);

const scenarios = {
  steps(run) {
    run.lineage({ inputs: [`${job}.rates`], outputs: [`${job}.report`] });
    run.info({ note: "žluť 😀 <b>\n" });
    const frame = "f";
    const all = { count: 4, "sum(amt)": "12345678901234567890.10" };
    const read = run.checkpoint("read", all, { frame, reads: `${job}.in`, info: { k: 1 } });
    const rejects = run.checkpoint("rejects", { count: 1, "sum(amt)": 0.1 }, { frame, expect: "subset" });
    const split = { frame, after: [read], plus: [rejects], renames: { "sum(amt)": "sum(amount)" } };
    run.checkpoint("clean", { count: 3n, "sum(amount)": "12345678901234567890" }, split);
    const slack = { tolerance: { "sum(amount)": "0.01" }, rounding: { "sum(amount)": "0.001" } };
    const write = { frame, keeps: ["sum(amount)"], ...slack, writes: `${job}.out`, partition: "day=1", version: "7" };
    run.checkpoint("total", { "sum(amount)": "12345678901234567890.01" }, write);
    run.checkpoint("log", { count: 1 }, { expect: "any", appends: `${job}.log`, shard: 1, shards: 1 });
  },

  groups(run) {
    const day = new Date("2026-01-02T00:00:00Z");
    const later = new Date(day.getTime() + 1500);
    const rows = [
      { day, k: "EUR", x: 0.1 },
      { day, k: "EUR", x: 0.2 },
      { day, k: null },
      { day: later, k: 2.5, x: 1 },
      { day, k: true, x: 2 },
    ];
    const all = new Tally("sum(x)", "fingerprint(x)").partitionBy("day").by("k");
    const [misspelt, many] = [new Tally().by("kk"), new Tally().by("n")];
    for (const row of rows) for (const tally of [all, misspelt]) tally.add(row);
    for (let n = 0; n <= 5000; n++) many.add({ n });
    run.checkpoint("all", all, { deletes: "d" });
    run.checkpoint("none", new Tally().by("k"));
    run.checkpoint("misspelt", misspelt);
    run.checkpoint("many", many);
  },

  /** Loses one record of the second cell. */
  spans(run) {
    for (const lost of [0, 1]) {
      const span = { lane: "t/0", from: lost * GRID, to: BigInt((lost + 1) * GRID) };
      run.checkpoint("sent", { count: GRID }, { appends: `${job}.topic`, span });
      run.checkpoint("stored", { count: GRID - lost }, { reads: `${job}.topic`, span });
    }
  },

  throw() {
    throw new Error("no disk");
  },

  idle() {
    console.log("ready");
    return input();
  },

  busy(_, until) {
    while (!existsSync(until));
  },

  flood(run) {
    for (let i = 0; i < 20; i++) run.info({ a: "x".repeat(1_000_000) });
    return scenarios.idle();
  },

  async relay(run) {
    for (const line of await input()) run.emit(parseExactly(line));
  },

  /** Copies CSV rows from standard input to standard output, and may lose the second. */
  async stage(run, reads, writes, fault) {
    const [read, written] = [0, 1].map(() => new Tally("sum(amount)", "sum(weight)", "crc32(name)"));
    for (const [i, line] of (await input()).entries()) {
      const [name, amount, weight] = line.split(",");
      const row = { name, amount, weight: Number(weight) };
      read.add(row);
      if (i !== 1 || fault !== "inside") written.add(row);
      if (i !== 1 || fault === "none") console.log(line);
    }
    run.checkpoint("read", read, { reads });
    run.checkpoint("written", written, { writes });
  },
};

await withRun(job, (run) => scenarios[scenario](run, ...rest), {
  partition: { day: 1 },
  code: "v1",
  params: { full: true },
  overdueAfter: Number(process.env.OVERDUE_AFTER),
  endTimeout: Number(process.env.END_TIMEOUT),
});
