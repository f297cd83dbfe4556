export const ATTEMPT_TIMEOUT_MS = 10_000;

/** Resolves once every event is durable. The same events are sent again after any error but Refused. */
export type Transport = (events: string[]) => Promise<void>;

/** A failure that sending again cannot mend. */
export class Refused extends Error {}

export function setting(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}
