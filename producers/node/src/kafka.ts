import type { Producer } from "kafkajs";
import { security } from "./security.js";
import { ATTEMPT_TIMEOUT_MS, Refused, setting, type Transport } from "./transport.js";

export async function kafkaTransport(address: string, run: string): Promise<Transport> {
  const { Kafka, CompressionTypes, Partitioners, logLevel } = await load();
  const topic = `${setting("TALLYSTICK_PREFIX") ?? "tallystick"}.events`;
  const kafka = new Kafka({
    ...security(process.env),
    brokers: address.split(",").map((broker) => (/:\d+$/.test(broker) ? broker : `${broker}:9092`)),
    clientId: "tallystick",
    logLevel: logLevel.NOTHING,
    connectionTimeout: ATTEMPT_TIMEOUT_MS,
    retry: { retries: 1 }, // Fail with the cause; the sender tries again.
  });
  let connected: Producer | undefined;

  async function send(producer: Producer, events: string[]): Promise<void> {
    if (producer !== connected) await producer.connect();
    const messages = events.map((value) => ({ key: run, value }));
    // With fewer acks, a leader's death loses what was acknowledged.
    await producer.send({ topic, messages, acks: -1, compression: CompressionTypes.GZIP });
  }

  return async (events) => {
    const options = { idempotent: true, allowAutoTopicCreation: false, retry: { retries: 1 } };
    const producer = connected ?? kafka.producer({ ...options, createPartitioner: Partitioners.DefaultPartitioner });
    try {
      await bounded(send(producer, events));
      connected = producer;
    } catch (cause) {
      connected = undefined;
      producer.disconnect().catch(() => {}); // A client that kept its records could deliver them after the end.
      throw (cause as { type?: string }).type === "MESSAGE_TOO_LARGE" ? new Refused(String(cause)) : cause;
    }
  };
}

async function load() {
  try {
    return (await import("kafkajs")).default;
  } catch (cause) {
    throw new Error("a kafka:// URL needs the kafkajs package; run npm install kafkajs", { cause });
  }
}

function bounded(work: Promise<void>): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(reject, ATTEMPT_TIMEOUT_MS, new Error(`no reply in ${ATTEMPT_TIMEOUT_MS / 1000} s`));
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
