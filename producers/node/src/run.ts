import { canonical } from "./canonical.js";
import { Courier } from "./courier.js";
import { figuresOf, type Measures } from "./figures.js";
import type { Options, Step } from "./options.js";
import { forget, type Outcome, watch } from "./shutdown.js";
import { randomName, stamp } from "./stamp.js";
import { Tally } from "./tally.js";
import { describe, warnOnce } from "./warnings.js";

const DECLARATIONS = new Set<unknown>(["job", "dataset"]);
const ERROR_CHARACTERS = 4000;
const LONGEST_TIMER_SECONDS = 2_000_000;

const urlsUsed = new Set<string | undefined>();

type Fields = Record<string, unknown>;

/** Runs `work` as one run, and ends that run however the work ends. What the work throws is thrown on. */
export async function withRun<T>(job: string, work: (run: Run) => T | Promise<T>, options: Options = {}): Promise<T> {
  const run = new Run(job, options, true);
  try {
    const result = await work(run);
    await run.succeed();
    return result;
  } catch (cause) {
    await run.fail(cause);
    throw cause;
  }
}

/** Begins a run. If the process exits before it is ended, the exit code decides its outcome. */
export function start(job: string, options: Options = {}): Run {
  return new Run(job, options, false);
}

/** One attempt at a job. */
export class Run {
  /** Names the run in the ledger. */
  readonly id = `${new Date().toISOString().slice(0, 19).replace(/[-:]/g, "")}-${randomName()}`;
  readonly #envelope: { run: string; job: string; emitter: string };
  readonly #warn = warnOnce();
  readonly #courier: Courier;
  #seq = 0;
  #ended = false;

  constructor(job: string, options: Options, awaited: boolean) {
    const overdueAfter = positiveOr(options.overdueAfter, 60);
    this.#envelope = { run: this.id, job: describe(job), emitter: `node-${randomName()}` };
    this.#courier = new Courier({
      envelope: this.#envelope,
      url: options.url?.toString(),
      token: options.token,
      isFirst: !urlsUsed.has(options.url),
      heartbeatMs: Math.min(overdueAfter / 4, LONGEST_TIMER_SECONDS) * 1000,
      endTimeoutMs: Math.min(positiveOr(options.endTimeout, 10), LONGEST_TIMER_SECONDS) * 1000,
    });
    urlsUsed.add(options.url);
    this.emit({
      type: "start",
      parent: options.parent || process.env.TALLYSTICK_RUN || undefined,
      partition: options.partition,
      code: options.code,
      params: options.params,
      overdue_after: overdueAfter,
      lost_after: positiveOr(options.lostAfter, 3600),
    });
    const end = (outcome: Outcome, error?: string) => this.#queueEnd(outcome, error);
    watch(this.#courier, { awaited, onSignal: options.endOnSignal ?? true, end });
  }

  /** Records figures at a named point. Returns an id for a later step's `after` or `plus`. */
  checkpoint(name: string, figures: Tally | Measures, step: Step = {}): string {
    const found = figures instanceof Tally ? figures.figures(this.#warn) : figuresOf(figures, this.#warn);
    const bounds = { ...found.rounding, ...step?.rounding };
    const rounding = Object.keys(bounds).length ? bounds : undefined;
    return this.emit({ ...step, ...found.grouping, type: "checkpoint", name, measures: found.measures, rounding });
  }

  /** Records the datasets that the run read and wrote, without figures. */
  lineage(lineage: { inputs?: string[]; outputs?: string[]; sql?: string }): void {
    this.emit({ ...lineage, type: "lineage" });
  }

  /** Records facts about the run. For each key the last value wins. */
  info(values: Fields): void {
    this.emit({ type: "info", values });
  }

  /**
   * Sends an event as it is given, and returns its id.
   * A declaration, such as a job or a dataset, belongs to no run and is not numbered.
   */
  emit(event: Fields): string {
    const type = event?.type;
    if (this.#ended) {
      this.#warn("the run has ended, so an event was not sent; await everything before the end");
    } else if (type === "end" || type === "heartbeat") {
      this.#warn("emit does not send an end or a heartbeat; the run sends those itself");
    } else if (type === "acknowledge" || type === "retract") {
      // A server refuses a whole batch for one of these from a job's token, which would hold up the run.
      this.#warn("emit does not acknowledge or retract; use tallystick ack or tallystick retract");
    } else {
      return this.#queue(event, DECLARATIONS.has(type) ? {} : { ...this.#envelope, seq: ++this.#seq });
    }
    return "";
  }

  /** Ends the run as succeeded, and waits a bounded time for delivery. Only a run's first end counts. */
  succeed(): Promise<void> {
    return this.#end("succeeded");
  }

  /** Ends the run as failed, or as aborted for an AbortError, and waits as `succeed` does. */
  fail(cause: unknown): Promise<void> {
    return this.#end(cause instanceof Error && cause.name === "AbortError" ? "aborted" : "failed", describe(cause));
  }

  async #end(outcome: Outcome, error?: string): Promise<void> {
    this.#queueEnd(outcome, error);
    await this.#courier.finished();
    forget(this.#courier);
  }

  #queueEnd(outcome: Outcome, error?: string): void {
    if (this.#ended) return;
    this.#ended = true;
    const seq = ++this.#seq;
    const emitters = { [this.#envelope.emitter]: seq };
    const end = { type: "end", outcome, error: error?.slice(0, ERROR_CHARACTERS), emitters };
    this.#queue(end, { ...this.#envelope, seq });
    this.#courier.close();
  }

  #queue(event: Fields, envelope: Fields): string {
    try {
      const whole = stamp(event, envelope);
      this.#courier.add(canonical(whole), this.#ended);
      return String(whole.id);
    } catch (cause) {
      this.#warn(`an event was dropped: ${describe(cause)}`);
      return randomName();
    }
  }
}

function positiveOr(value: number | undefined, fallback: number): number {
  return typeof value === "number" && value > 0 && Number.isFinite(value) ? value : fallback;
}
