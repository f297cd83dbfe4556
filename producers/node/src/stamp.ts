import { randomBytes } from "node:crypto";

export function randomName(): string {
  return randomBytes(8).toString("hex");
}

/** An event may bring its own id and time, but not its own place in the run. */
export function stamp(event: object, envelope: object): Record<string, unknown> {
  return { id: randomName(), time: new Date().toISOString(), ...event, ...envelope };
}
