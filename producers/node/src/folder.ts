import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { crc32 } from "node:zlib";
import { randomName } from "./stamp.js";
import type { Transport } from "./transport.js";
import { say } from "./warnings.js";

/** Puts each batch into an embedded ledger's inbox, as a finished spool file. */
export function folderTransport(name: string, announce: boolean): Transport {
  const folder = resolve(name.replace(/^~(?=\/|$)/, () => homedir()));
  if (announce) say(`TALLYSTICK_URL names no server, so events go to the ledger in ${folder}`);
  let written = 0;
  return async (events) => {
    written = Math.max(Date.now() * 1000, written + 1);
    const lines = events.map((event) => `${written} ${crc32(event).toString(16).padStart(8, "0")} ${event}\n`);
    const path = join(folder, "inbox", `${String(written).padStart(17, "0")}-${randomName()}`);
    mkdirSync(join(folder, "inbox"), { recursive: true });
    try {
      writeFileSync(`${path}.new`, `tallystick-spool 1\n${lines.join("")}`);
      renameSync(`${path}.new`, `${path}.events`);
    } finally {
      rmSync(`${path}.new`, { force: true });
    }
  };
}
