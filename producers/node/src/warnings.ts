import { writeSync } from "node:fs";

const MOST = 50;

export type Warn = (message: string) => void;

/** Writes to the descriptor, because a worker's console goes through a main thread that may be busy or exiting. */
export function say(message: string): void {
  try {
    writeSync(2, `tallystick: ${message}\n`);
  } catch {
    // Standard error is closed or full, which is no reason to fail the job.
  }
}

/** Keeps a long outage or a loop from flooding the job's log. */
export function warnOnce(): Warn {
  const said = new Set<string>();
  return (message) => {
    if (said.size < MOST && !said.has(message)) {
      said.add(message);
      say(message);
    }
  };
}

/** Anything can be thrown, even a value that cannot become text. */
export function describe(cause: unknown): string {
  try {
    return cause instanceof AggregateError && !cause.message ? cause.errors.join("; ") : String(cause);
  } catch {
    return "an error that cannot be shown";
  }
}
