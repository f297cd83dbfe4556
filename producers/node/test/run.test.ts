import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";

const INDEX = JSON.stringify(new URL("../src/index.js", import.meta.url));

/** Runs a script in a process of its own, against a server that accepts everything. */
async function record(script: string) {
  const events: Record<string, unknown>[] = [];
  const server = createServer(async (request, response) => {
    for (const line of (await text(request)).trim().split("\n")) events.push(JSON.parse(line));
    response.writeHead(202).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const env = { TALLYSTICK_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  const source = `import { start, withRun } from ${INDEX}; ${script}`;
  const [code, signal] = await once(execFile(process.execPath, ["--input-type=module", "-e", source], { env }), "exit");
  server.close();
  return { events, status: signal ?? code };
}

const STAY = "setTimeout(() => {}, 60000)";
const TERM = "process.kill(process.pid, 'SIGTERM')";

for (const [story, script, status, outcome] of [
  ["a run left open at a clean exit", "start('j')", 0, "succeeded"],
  ["an exit code", "start('j'); process.exitCode = 3", 3, "failed"],
  ["an uncaught error", "start('j'); setImmediate(() => { throw new Error('bang') })", 1, "failed"],
  ["an unhandled rejection", "start('j'); Promise.reject(new Error('bang'))", 1, "failed"],
  ["an exit that does not await the end", "start('j').succeed(); process.exit(4)", 4, "succeeded"],
  ["work that never finishes", "withRun('j', () => new Promise(() => {}))", 0, "aborted"],
  ["an AbortError", "await withRun('j', () => AbortSignal.abort().throwIfAborted()).catch(() => {})", 0, "aborted"],
  ["a signal", `start('j'); ${STAY}; ${TERM}`, "SIGTERM", "aborted"],
  [
    "a signal that the program handles by finishing its work",
    `await withRun('j', () => new Promise((done) => { process.once('SIGTERM', done); ${STAY}; ${TERM} })); process.exit()`,
    0,
    "succeeded",
  ],
] as const) {
  test(`the end is sent after ${story}`, async () => {
    const result = await record(script);
    assert.deepEqual([result.status, ...result.events.map((event) => event.outcome)], [status, undefined, outcome]);
  });
}

test("an event that cannot be written leaves a gap", async () => {
  const { events, status } = await record(`
    const loop = {}; loop.a = loop.b = loop;
    const explosive = { toJSON() { throw new Error('bang') } };
    await withRun('j', (run) => {
      for (const a of [loop, explosive, 'x'.repeat(1 << 20), [NaN, 1n, new Map([['k', '\\ud800']])]]) run.info({ a });
    })`);
  assert.deepEqual([status, ...events.map((event) => event.seq)], [0, 1, 5, 6]);
  assert.deepEqual(events[1]?.values, { a: ["NaN", 1, { k: "\ufffd" }] });
});

test("a finished run leaves no listener behind", async () => {
  const { status } = await record("await withRun('j', () => {}); process.exit(process.listenerCount('SIGTERM'))");
  assert.equal(status, 0);
});
