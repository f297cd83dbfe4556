"""The broker, the topics and the workers."""

import asyncio
import logging
from contextlib import closing

from tallystick_ledger.cli.doctor import Finding
from tallystick_ledger.cli.doctor.ledger import of_lag
from tallystick_stream.kafka.admin import Admin
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.topics import Partition, Refusal, Topics


def of_kafka(address: str, prefix: str) -> list[Finding]:
    for name in ("kafka", "aiokafka"):  # They log the failure that a finding will report.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return asyncio.run(_look(address, prefix))
    except Refusal as error:
        return [Finding("broker", "failed", str(error))]


async def _look(address: str, prefix: str) -> list[Finding]:
    with closing(Cluster(address, prefix)) as cluster:
        start = f"tallystick worker --kafka {cluster.address} --prefix {prefix}"
        try:
            found = await cluster.ask(lambda admin: _of_topics(admin, cluster.topics, start))
        except Refusal:
            raise
        except Exception as error:
            advice = "Check the address and the TALLYSTICK_KAFKA_* settings."
            return [Finding("broker", "failed", f"{cluster.explain(error)}. {advice}")]
        return [Finding("broker", "ok", f"{cluster.address} answers"), *found]


def _of_topics(admin: Admin, topics: Topics, start: str) -> list[Finding]:
    wanted = topics.settings()
    counts = admin.describe(list(wanted)).counts
    if absent := sorted(wanted.keys() - counts.keys()):
        which = absent[0] + (f" and {len(absent) - 1} more" if absent[1:] else "")
        return [Finding("topics", "failed", f"Missing: {which}. A worker makes them: {start}")]
    found = [
        Finding(
            "topics", "failed", f"{topic} has {key}={value}. Set it to {wanted[topic][key]}, or records may be lost."
        )
        for topic, key, value in admin.unsafe_settings(wanted)
    ] or [Finding("topics", "ok", f"all {len(wanted)} are there, with the settings that they need")]
    if not (workers := admin.members(topics.group)):
        return [*found, Finding("workers", "failed", f"None is running, so events are kept but not checked: {start}")]
    inputs = [Partition(topic, number) for topic in topics.inputs.values() for number in range(counts[topic])]
    lag = of_lag("the workers", admin.lag(topics.group, inputs), "If it keeps growing, start another worker.")
    return [*found, Finding("workers", "ok", f"{workers} running"), lag]
