import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { ATTEMPT_TIMEOUT_MS, Refused, type Transport } from "./transport.js";
import type { Warn } from "./warnings.js";

interface Receipt {
  rejected: { reason?: string }[];
  warnings: string[];
}

/** It follows no redirect: that would turn the POST into a GET, and the events would vanish behind its 200. */
export function httpTransport(server: string, token: string | undefined, warn: Warn): Transport {
  const url = new URL(`${server.replace(/\/+$/, "")}/api/v1/events`);
  const headers = { "content-type": "application/x-ndjson", ...(token && { authorization: `Bearer ${token}` }) };
  return async (events) => {
    const signal = AbortSignal.timeout(ATTEMPT_TIMEOUT_MS);
    const request = (url.protocol === "https:" ? https : http).request(url, { method: "POST", headers, signal });
    request.on("error", () => {}); // After the headers, the reader of the body is told as well.
    request.end(`${events.join("\n")}\n`);
    const [response] = (await once(request, "response")) as [IncomingMessage];
    judge(response.statusCode, receiptIn(await text(response)), warn);
  };
}

function judge(status: number | undefined, { rejected, warnings }: Receipt, warn: Warn): void {
  for (const { reason } of rejected) warn(`the ledger rejected an event: ${reason}`);
  // Without its place in the batch, a warning that repeats is logged once.
  for (const warning of warnings) warn(String(warning).replace(/^index \d+: /, ""));
  if (status === 202 || (status === 400 && rejected.length)) return;
  if (status === 413) throw new Refused("HTTP 413; let a proxy pass requests of 2 MiB");
  if (status === 401 || status === 403) throw new Error(`HTTP ${status}; check TALLYSTICK_TOKEN`);
  throw new Error(`HTTP ${status}, where a ledger answers 202`);
}

function receiptIn(body: string): Receipt {
  try {
    const { rejected = [], warnings = [] } = JSON.parse(body);
    return { rejected: [...rejected], warnings: [...warnings] };
  } catch {
    return { rejected: [], warnings: [] }; // A proxy's reply need not be JSON.
  }
}
