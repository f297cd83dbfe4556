/**
 * Sends a job's row counts and control totals to a Tallystick ledger.
 *
 * Nothing here throws an error of its own or waits without a deadline. A problem is written to standard error,
 * and an event that is lost leaves a gap in the run's sequence numbers, which the ledger reports.
 */

export type { Measures } from "./figures.js";
export { GRID, type Options, type Partition, type Span, type Step } from "./options.js";
export { type Run, start, withRun } from "./run.js";
export { Tally } from "./tally.js";
