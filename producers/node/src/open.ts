import { fileURLToPath } from "node:url";
import type { Orders } from "./courier.js";
import { folderTransport } from "./folder.js";
import { httpTransport } from "./http.js";
import { kafkaTransport } from "./kafka.js";
import { setting, type Transport } from "./transport.js";
import type { Warn } from "./warnings.js";

/** Taken as a folder, each of these would swallow the events where nobody looks. */
const LOOKS_LIKE_URL = /:\/\/|^(https?|kafka)(:|\/\/)|^([\w.-]+|\[.+\]):\d{2,5}\/?$/i;

/** No error repeats the URL, since it may hold a secret. */
export async function openTransport(orders: Orders, warn: Warn): Promise<Transport> {
  const url = orders.url?.trim() || setting("TALLYSTICK_URL") || "~/.tallystick";
  if (!LOOKS_LIKE_URL.test(url)) return folderTransport(url, orders.isFirst);
  if (/:\/\/[^/]*@/.test(url)) {
    throw new Error("the ledger's URL holds a user name or password; use TALLYSTICK_TOKEN or the SASL settings");
  }
  if (/^kafka:\/\/./i.test(url)) return kafkaTransport(url.replace(/kafka:\/\/|[ /]/gi, ""), orders.envelope.run);
  if (/^file:\/\/\//i.test(url)) return folderTransport(fileURLToPath(url), orders.isFirst);
  if (/^https?:\/\/[^?#]+$/i.test(url) && URL.canParse(url)) {
    return httpTransport(url, orders.token?.trim() || setting("TALLYSTICK_TOKEN"), warn);
  }
  throw new Error("the ledger's URL is malformed; use a folder, http(s)://HOST:PORT or kafka://HOST:PORT");
}
