/** Ends the runs that are still open when the process stops. It listens only while there are any. */

import type { Courier } from "./courier.js";
import { describe } from "./warnings.js";

export type Outcome = "succeeded" | "failed" | "aborted";

interface Open {
  /** Its work is a promise, so an empty event loop means that the work never finished. */
  awaited: boolean;
  onSignal: boolean;
  end(outcome: Outcome, error?: string): void;
}

const SIGNALS = ["SIGINT", "SIGTERM"] as const;
const open = new Map<Courier, Open>();
let crash: string | undefined;
let signalled: string | undefined;
let drained = false;

export function watch(courier: Courier, run: Open): void {
  open.set(courier, run);
  listen();
}

export function forget(courier: Courier): void {
  open.delete(courier);
  listen();
}

function listen(): void {
  process.off("exit", onExit).off("beforeExit", onDrained).off("uncaughtExceptionMonitor", onCrash);
  for (const signal of SIGNALS) process.off(signal, onSignal);
  if (!open.size) return;
  process.on("exit", onExit).on("beforeExit", onDrained).on("uncaughtExceptionMonitor", onCrash);
  if ([...open.values()].some((run) => run.onSignal)) {
    // First and once: other libraries also stand back while a listener remains, and then nobody would stop.
    for (const signal of SIGNALS) process.prependOnceListener(signal, onSignal);
  }
}

function onCrash(cause: unknown): void {
  crash = describe(cause);
}

function onDrained(): void {
  drained = true;
}

function onSignal(signal: NodeJS.Signals): void {
  signalled = `signal ${signal}`;
  if (process.listenerCount(signal)) return; // The program stops in its own way, and may yet finish its work.
  endAll(() => ["aborted", signalled]);
  process.kill(process.pid, signal);
}

function onExit(code: number): void {
  endAll((run) => {
    if (signalled) return ["aborted", signalled];
    if (run.awaited && drained) return ["aborted", "the process exited while the run's work was still pending"];
    return code ? ["failed", crash ?? `exit code ${code}`] : ["succeeded"];
  });
}

function endAll(verdict: (run: Open) => Parameters<Open["end"]>): void {
  for (const run of open.values()) run.end(...verdict(run));
  for (const courier of open.keys()) courier.finishNow();
  open.clear();
  listen();
}
