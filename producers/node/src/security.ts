/** Turns the TALLYSTICK_KAFKA_ variables into a Kafka client's settings. */

import { readFileSync } from "node:fs";
import type { ConnectionOptions } from "node:tls";
import type { KafkaConfig, SASLOptions } from "kafkajs";
import { describe } from "./warnings.js";

const START = "TALLYSTICK_KAFKA_";

type Given = (name: string) => string | undefined;

export function security(environment: NodeJS.ProcessEnv): Pick<KafkaConfig, "sasl" | "ssl"> {
  const given: Given = (name) => environment[START + name] || undefined;
  const signsIn = ["SASL_MECHANISM", "SASL_USERNAME", "SASL_PASSWORD", "SASL_PASSWORD_FILE"].some(given);
  const encrypts = ["SSL_CAFILE", "SSL_CERTFILE", "SSL_KEYFILE", "SSL_KEY_PASSWORD"].some(given);
  // A password travels in the clear only when someone asks for that by name.
  const implied = signsIn ? "SASL_SSL" : encrypts ? "SSL" : "PLAINTEXT";
  const protocol = choice(given, "SECURITY_PROTOCOL", implied, ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]);
  if ((signsIn && !protocol.startsWith("SASL")) || (encrypts && !protocol.endsWith("SSL"))) {
    throw new Error(`${START}SECURITY_PROTOCOL=${protocol} would ignore a SASL or SSL setting`);
  }
  return {
    sasl: protocol.startsWith("SASL") ? sasl(given) : undefined,
    ssl: protocol.endsWith("SSL") && tls(given),
  };
}

function sasl(given: Given): SASLOptions {
  if (given("SASL_PASSWORD") && given("SASL_PASSWORD_FILE")) {
    throw new Error(`set ${START}SASL_PASSWORD or _SASL_PASSWORD_FILE, not both`);
  }
  const username = given("SASL_USERNAME");
  const password = given("SASL_PASSWORD") ?? read(given, "SASL_PASSWORD_FILE")?.replace(/^\uFEFF|[\r\n]+$/g, "");
  if (!username || !password) {
    throw new Error(`SASL needs ${START}SASL_USERNAME and _SASL_PASSWORD (or _SASL_PASSWORD_FILE)`);
  }
  const mechanism = choice(given, "SASL_MECHANISM", "PLAIN", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]);
  return { mechanism: mechanism.toLowerCase(), username, password } as SASLOptions;
}

function tls(given: Given): ConnectionOptions {
  const cert = read(given, "SSL_CERTFILE");
  const key = read(given, "SSL_KEYFILE") ?? cert;
  if (key && !cert) throw new Error(`${START}SSL_KEYFILE needs its certificate in ${START}SSL_CERTFILE`);
  return { ca: read(given, "SSL_CAFILE"), cert, key, passphrase: given("SSL_KEY_PASSWORD") };
}

function choice(given: Given, name: string, fallback: string, choices: string[]): string {
  const value = given(name)?.trim().toUpperCase() ?? fallback;
  if (!choices.includes(value)) throw new Error(`${START}${name} is one of ${choices.join(", ")}`);
  return value;
}

function read(given: Given, name: string): string | undefined {
  const path = given(name);
  try {
    return path && readFileSync(path, "utf8");
  } catch (cause) {
    throw new Error(`${START}${name} cannot be read: ${describe(cause)}`);
  }
}
