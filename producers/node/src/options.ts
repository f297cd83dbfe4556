export type Partition = string | Record<string, string | number | boolean>;

/** Describes a run and where it is sent. What is not given comes from the environment. Times are in seconds. */
export interface Options {
  /** Default: TALLYSTICK_URL. */
  url?: string;
  /** A bearer token. Default: TALLYSTICK_TOKEN. */
  token?: string;
  /** Default: TALLYSTICK_RUN. */
  parent?: string;
  partition?: Partition;
  /** Any text that changes with the code. */
  code?: string;
  params?: Record<string, unknown>;
  /** Default: 60. A heartbeat goes four times as often. */
  overdueAfter?: number;
  /** Default: 3600. */
  lostAfter?: number;
  /** The longest that the end of the run waits for delivery. Default: 10. */
  endTimeout?: number;
  /**
   * Whether SIGINT and SIGTERM end the run as aborted before they stop the process. Default: true.
   * Node handles a signal only between tasks, so long synchronous work delays the stop.
   */
  endOnSignal?: boolean;
}

/** What a checkpoint says about itself. With nothing given, it says that every row was kept. */
export interface Step {
  frame?: string;
  /** Ids or names. Default: the frame's previous checkpoint. */
  after?: string[];
  /** Checkpoints that, with this one, add up to `after`. */
  plus?: string[];
  expect?: "same" | "subset" | "any";
  /** The measures that an aggregate preserves. */
  keeps?: string[];
  /** Measures, or columns of groups, old name to new. */
  renames?: Record<string, string>;
  /** By measure: "0.01", or "0.1%". */
  tolerance?: Record<string, string>;
  /** By measure: how far rounding may have moved a float sum that was made elsewhere. */
  rounding?: Record<string, string>;
  reads?: string;
  writes?: string;
  appends?: string;
  deletes?: string;
  partition?: Partition;
  version?: string;
  shard?: number;
  shards?: number;
  info?: Record<string, unknown>;
  /** With `reads` or `appends`: the figures are those of some offsets of a stream. */
  span?: Span;
}

/** Where spans are cut: none may cross a multiple of it. */
export const GRID = 1000;

/** The offsets of one lane of a stream, from `from` up to but not including `to`. */
export interface Span {
  /** Such as TOPIC_ID/2. */
  lane: string;
  from: number | bigint;
  to: number | bigint;
}
