import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { describe, say, warnOnce } from "./warnings.js";

const QUEUE_BYTES = 16 << 20;

export interface Orders {
  envelope: { run: string; job: string; emitter: string };
  url: string | undefined;
  token: string | undefined;
  /** No earlier run of this process went to the same URL. */
  isFirst: boolean;
  heartbeatMs: number;
  endTimeoutMs: number;
}

/** The slots of the memory that both threads see: how many events are settled, and whether the worker is done. */
export const Progress = { settled: 0, done: 1 } as const;

/**
 * The job's side of delivery. A worker thread does the sending, so that heartbeats go on while the job computes,
 * and so that an end can still be delivered from process.exit, when this thread can no longer do any I/O.
 */
export class Courier {
  readonly #orders: Orders;
  readonly #progress = new Int32Array(new SharedArrayBuffer(8));
  readonly #warn = warnOnce();
  readonly #worker: Worker | undefined;
  readonly #stopped: Promise<unknown> = Promise.resolve();
  readonly #unsettled: string[] = [];
  #settled = 0;
  #bytes = 0;
  #deadline = 0;
  #finished: Promise<void> | undefined;

  constructor(orders: Orders) {
    this.#orders = orders;
    try {
      const workerData = { orders, progress: this.#progress };
      // The job's own flags, such as --eval or a loader, are not meant for this file.
      const worker = new Worker(new URL("./worker.js", import.meta.url), { workerData, execArgv: [] });
      worker.on("error", (cause) => this.#broke(cause));
      this.#stopped = new Promise((resolve) => worker.once("exit", resolve).once("message", resolve));
      worker.unref();
      this.#worker = worker;
    } catch (cause) {
      this.#broke(cause);
    }
  }

  add(line: string, last: boolean): void {
    this.#dropSettled();
    const size = Buffer.byteLength(line);
    if (last || this.#bytes + size <= QUEUE_BYTES) {
      this.#unsettled.push(line);
      this.#bytes += size;
      this.#worker?.postMessage({ line, last });
    } else {
      this.#warn("16 MiB of events are waiting, so newer ones are dropped; the ledger will show the gap");
    }
  }

  /** Starts the time that delivery has left. */
  close(): void {
    this.#deadline = performance.now() + this.#orders.endTimeoutMs;
  }

  finished(): Promise<void> {
    this.#finished ??= new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, Math.max(this.#deadline - performance.now(), 0));
      void this.#stopped.then(() => {
        clearTimeout(timer);
        resolve();
      });
    }).then(() => this.#wrapUp());
    return this.#finished;
  }

  finishNow(): void {
    Atomics.wait(this.#progress, Progress.done, 0, Math.max(this.#deadline - performance.now(), 0));
    this.#wrapUp();
  }

  #wrapUp(): void {
    void this.#worker?.terminate();
    this.#worker?.unref();
    this.#dropSettled();
    const left = this.#unsettled.splice(0);
    if (left.length) say(`${left.length} events were not delivered; ${setAside(this.#orders.envelope.run, left)}`);
  }

  #dropSettled(): void {
    const settled = Atomics.load(this.#progress, Progress.settled);
    for (const line of this.#unsettled.splice(0, settled - this.#settled)) this.#bytes -= Buffer.byteLength(line);
    this.#settled = settled;
  }

  #broke(cause: unknown): void {
    Atomics.store(this.#progress, Progress.done, 1);
    say(`nothing more can be sent: ${describe(cause)}. If the job is bundled, keep tallystick outside the bundle`);
  }
}

/** Saves undelivered events, and says what became of them. */
function setAside(run: string, events: string[]): string {
  const path = join(tmpdir(), `tallystick-${run}.jsonl`);
  try {
    writeFileSync(path, `${events.join("\n")}\n`, { mode: 0o600, flag: "wx" });
    return `send them with: tallystick emit ${path}`;
  } catch (cause) {
    return `they are lost: ${describe(cause)}`;
  }
}
