/** The thread that delivers one run's events. */

import { parentPort, workerData } from "node:worker_threads";
import { canonical } from "./canonical.js";
import { type Orders, Progress } from "./courier.js";
import { openTransport } from "./open.js";
import { Sender } from "./sender.js";
import { stamp } from "./stamp.js";
import { describe, warnOnce } from "./warnings.js";

const { orders, progress } = workerData as { orders: Orders; progress: Int32Array };
const warn = warnOnce();

try {
  const sender = new Sender(await openTransport(orders, warn), warn, {
    heartbeatMs: orders.heartbeatMs,
    heartbeat: () => canonical(stamp({ type: "heartbeat" }, orders.envelope)),
    settled: (count) => Atomics.add(progress, Progress.settled, count),
  });
  parentPort?.on("message", ({ line, last }: { line: string; last: boolean }) => sender.add(line, last));
  await sender.deliver();
} catch (cause) {
  warn(`nothing can be sent: ${cause instanceof Error ? cause.message : describe(cause)}`);
}
Atomics.store(progress, Progress.done, 1);
Atomics.notify(progress, Progress.done);
parentPort?.postMessage("done");
