import { Refused, type Transport } from "./transport.js";
import { describe, type Warn } from "./warnings.js";

const BATCH_BYTES = 256 << 10;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;

export interface Pulse {
  heartbeatMs: number;
  heartbeat(): string;
  settled(count: number): void;
}

/** Delivers a run's events in order from one loop. Heartbeats share it, so none can follow the end. */
export class Sender {
  readonly #queue: string[] = [];
  #closing = false;
  #changed = () => {};

  constructor(
    private readonly transport: Transport,
    private readonly warn: Warn,
    private readonly pulse: Pulse,
  ) {}

  add(line: string, last: boolean): void {
    this.#queue.push(line);
    this.#closing ||= last;
    this.#changed();
  }

  /** Resolves once the last event is settled. */
  async deliver(): Promise<void> {
    let pause = FIRST_PAUSE_MS;
    while (!this.#closing || this.#queue.length) {
      await this.#until(() => this.#queue.length > 0, this.pulse.heartbeatMs);
      const wasClosing = this.#closing;
      const batch = this.#peek();
      if (!batch.length) {
        await this.#attempt([this.pulse.heartbeat()]);
      } else if (await this.#attempt(batch)) {
        this.pulse.settled(this.#queue.splice(0, batch.length).length);
        pause = FIRST_PAUSE_MS;
      } else {
        // The end does not sit out a long pause.
        await this.#until(() => this.#closing !== wasClosing, (pause / 2) * (1 + Math.random()));
        pause = this.#closing !== wasClosing ? FIRST_PAUSE_MS : Math.min(2 * pause, LONGEST_PAUSE_MS);
      }
    }
  }

  /** Whether the batch is settled. After any other outcome the same bytes go again, and count once. */
  async #attempt(batch: string[]): Promise<boolean> {
    try {
      await this.transport(batch);
      return true;
    } catch (cause) {
      if (cause instanceof Refused) this.warn(`events were refused: ${cause.message}`);
      else this.warn(`cannot deliver events, and will keep trying: ${describe(cause)}`);
      return cause instanceof Refused;
    }
  }

  #peek(): string[] {
    let size = 0;
    const over = this.#queue.findIndex((line, index) => {
      size += Buffer.byteLength(line);
      return size > BATCH_BYTES && index > 0;
    });
    return this.#queue.slice(0, over < 0 ? undefined : over);
  }

  #until(condition: () => boolean, timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, timeoutMs);
      this.#changed = () => {
        if (!condition()) return;
        clearTimeout(timer);
        resolve();
      };
      this.#changed();
    });
  }
}
