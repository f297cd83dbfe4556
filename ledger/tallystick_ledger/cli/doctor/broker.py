"""The broker, the ACLs, the topics and the workers."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing

from aiokafka.errors import TransactionalIdAuthorizationFailed

from tallystick_ledger.cli.doctor import Finding
from tallystick_ledger.cli.doctor.ledger import of_lag
from tallystick_stream.kafka import acls
from tallystick_stream.kafka.acls import Role
from tallystick_stream.kafka.admin import Admin
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.topics import Partition, Refusal, Topics
from tallystick_stream.kafka.writer import open_writer


def of_kafka(address: str, prefix: str, roles: Sequence[Role]) -> list[Finding]:
    for name in ("kafka", "aiokafka"):  # They log the failure that a finding will report.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return asyncio.run(_look(address, prefix, roles))
    except Refusal as error:
        return [Finding("broker", "failed", str(error))]


async def _look(address: str, prefix: str, roles: Sequence[Role]) -> list[Finding]:
    with closing(Cluster(address, prefix)) as cluster:
        start = f"tallystick worker --kafka {cluster.address} --prefix {prefix}"
        try:
            found = await _of_acls(cluster, roles)
            found += await cluster.ask(lambda admin: list(_of_topics(admin, cluster.topics, start)))
        except Refusal:
            raise
        except Exception as error:
            advice = "Check the address and the TALLYSTICK_KAFKA_* settings."
            return [Finding("broker", "failed", f"{cluster.explain(error)}. {advice}")]
        return [Finding("broker", "ok", f"{cluster.address} answers"), *found]


async def _of_acls(cluster: Cluster, roles: Sequence[Role]) -> list[Finding]:
    topics, found = cluster.topics, []
    allowed = await cluster.ask(lambda admin: admin.allowed(list(topics.settings())))
    may_join = await cluster.ask(lambda admin: admin.may_join(topics.group))
    for role in roles:
        lacking = defaultdict(list)
        for topic, needed in acls.on_topics(topics, role).items():
            for operation in sorted(needed - allowed.get(topic, needed)):
                lacking[operation.title().replace("_", "")].append(topic)
        missing = [f"{operation} on {_listed(names)}" for operation, names in lacking.items()]
        if role != "job" and not may_join:
            missing.append(f"Read on the groups that start with {topics.prefix}.")
        if role != "job" and not await _may_transact(cluster):
            missing.append(f"Write on the transactional ids that start with {topics.prefix}.")
        found += [Finding("acls", "failed", f"A {role} needs an ACL that this user lacks: {one}") for one in missing]
    return found or [Finding("acls", "ok", f"this user may do all that a {' or a '.join(roles)} does")]


async def _may_transact(cluster: Cluster) -> bool:
    """Kafka lists nobody's rights on these ids, so it takes one that nothing else uses."""
    try:
        async with open_writer(cluster.options, cluster.clock, [], transactional_id=f"{cluster.topics.prefix}.doctor"):
            return True
    except TransactionalIdAuthorizationFailed:
        return False


def _of_topics(admin: Admin, topics: Topics, start: str) -> Iterator[Finding]:
    """Of those that this user may see."""
    names = list(topics.settings())
    allowed = admin.allowed(names)
    if absent := [name for name in names if name not in allowed]:
        yield Finding("topics", "failed", f"Missing: {_listed(absent)}. A worker makes them: {start}")
    visible = [name for name in allowed if "DESCRIBE_CONFIGS" in allowed[name]]
    hazards = admin.hazards(topics, visible) if visible else {}
    for hazard, affected in hazards.items():
        detail = f"{hazard.setting} on {_listed(affected)}. {hazard.advice}"
        yield Finding("topics", "failed" if hazard.is_grave else "warning", detail)
    if visible and not absent and not hazards:
        yield Finding("topics", "ok", f"all {len(visible)} are there, with the settings that they need")
    if not absent and all(allowed.values()) and admin.may_join(topics.group):
        yield from _of_workers(admin, topics, start)


def _of_workers(admin: Admin, topics: Topics, start: str) -> Iterator[Finding]:
    if not (workers := admin.members(topics.group)):
        yield Finding("workers", "failed", f"None is running, so events are kept but not checked: {start}")
        return
    counts = admin.describe(list(topics.inputs.values())).counts
    inputs = [Partition(topic, number) for topic, count in counts.items() for number in range(count)]
    yield Finding("workers", "ok", f"{workers} running")
    yield of_lag("the workers", admin.lag(topics.group, inputs), "If it keeps growing, start another worker.")


def _listed(names: Collection[str]) -> str:
    return f"the topic{'s' if len(names) > 1 else ''} {', '.join(sorted(names))}"
