"""Looking at a topic, and reading ranges of its offsets. It joins no group and commits nothing."""

import time
from base64 import urlsafe_b64encode
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple
from urllib.parse import unquote
from uuid import UUID

from tallystick.errors import SourceError
from tallystick.sources.locations import Url
from tallystick_schemas import kafka_settings
from tallystick_schemas.extras import require
from tallystick_schemas.spans import Range

_CONNECT_MS = 10_000
_PATIENCE_SECONDS = 90
"""Longer than a producer's transaction lasts by default, since an open one holds a reader back."""
_RECORDS_A_POLL = 2_000


class Layout(NamedTuple):
    id: str
    """As Kafka's tools print it, or the topic's name on a broker that has no ids."""
    starts: dict[int, int]
    ends: dict[int, int]
    """By partition, where its first open transaction starts, or else its end."""


class Topic:
    def __init__(self, url: Url) -> None:
        self.label, self.name = str(url), unquote(url.parts.fragment)
        if not self.name or url.parts.query or url.parts.path.strip("/"):
            raise SourceError(f"Write a topic like kafka://host:9092#payments, not {self.label}.")
        try:
            self._options = kafka_settings.client_options() | {
                "bootstrap_servers": kafka_settings.servers(url.parts.netloc),
                "client_id": "tallystick-audit",
                "bootstrap_timeout_ms": _CONNECT_MS,
            }
        except kafka_settings.BadKafkaSetting as error:
            raise SourceError(str(error)) from None
        self._kafka = require("kafka", extra="topics", purpose="A topic")
        self._open = ExitStack()

    def close(self) -> None:
        """The next call connects again."""
        for client in ("_admin", "_consumer"):
            vars(self).pop(client, None)
        self._open.close()

    def layout(self, *, with_open_transactions: bool = False) -> Layout:
        with self._guarded():
            (found,) = self._admin.describe_topics([self.name])
            if found["error_code"]:
                raise self._kafka.errors.for_code(found["error_code"])(self.name)
            partitions = [self._kafka.TopicPartition(self.name, n) for n in range(len(found["partitions"]))]
            isolation, spec = int(not with_open_transactions), self._kafka.admin.OffsetSpec
            starts, ends = (
                self._admin.list_partition_offsets(dict.fromkeys(partitions, which), isolation)
                for which in (spec.EARLIEST, spec.LATEST)
            )
        identity = UUID(str(found.get("topic_id") or UUID(int=0)))
        return Layout(
            urlsafe_b64encode(identity.bytes).decode().rstrip("=") if identity.int else self.name,
            {one.partition: starts[one].offset for one in partitions},
            {one.partition: ends[one].offset for one in partitions},
        )

    def commits(self, group: str) -> dict[int, int]:
        with self._guarded():
            found = self._admin.list_group_offsets({group: None})[group]
        return {one.partition: at.offset for one, at in found.items() if one.topic == self.name and at.offset >= 0}

    @cached_property
    def compaction_lag(self) -> float | None:
        """For how many seconds a record is safe from compaction. None if the topic is not compacted."""
        with self._guarded():
            resource = self._kafka.admin.ConfigResource("TOPIC", self.name)
            settings = self._admin.describe_configs([resource], config_filter="all")["topic"][self.name]
        if "cleanup.policy" not in settings:
            raise SourceError(f"Cannot tell whether {self.label} is compacted. Grant this user DescribeConfigs on it.")
        is_compacted = "compact" in settings["cleanup.policy"]["value"]
        return int(settings.get("min.compaction.lag.ms", {}).get("value") or 0) / 1000 if is_compacted else None

    def read(self, ranges: Mapping[int, Range]) -> Iterator[tuple[int, list[Any], int]]:
        """A partition, some of its committed records in order, and the offset up to which it has now been read."""
        left = {self._kafka.TopicPartition(self.name, n): pair for n, pair in ranges.items() if pair[0] < pair[1]}
        if not left:
            return
        with self._guarded():
            consumer, moved = self._consumer, time.monotonic()
            consumer.assign(list(left))
            consumer.resume(*left)
            for one, (start, _) in left.items():
                consumer.seek(one, start)
            while left:
                polled = consumer.poll(timeout_ms=50, max_records=_RECORDS_A_POLL)
                for one, (start, end) in list(left.items()):
                    reached = min(consumer.position(one, timeout_ms=_CONNECT_MS) or 0, end)
                    if reached <= start:
                        continue
                    records = polled.get(one, [])
                    left[one], moved = (reached, end), time.monotonic()
                    if reached == end:
                        consumer.pause(one)
                        del left[one]
                    yield one.partition, records[: bisect_left(records, end, key=attrgetter("offset"))], reached
                if left and time.monotonic() - moved > _PATIENCE_SECONDS:
                    one, (start, _) = next(iter(left.items()))
                    raise SourceError(
                        f"Partition {one.partition} of {self.label} has given nothing past offset {start} for "
                        f"{_PATIENCE_SECONDS} s. Its leader may be down, or a transaction is still open there."
                    )

    @cached_property
    def _admin(self) -> Any:
        return self._open.enter_context(self._kafka.KafkaAdminClient(**self._options))

    @cached_property
    def _consumer(self) -> Any:
        consumer = self._kafka.KafkaConsumer(
            **self._options,
            group_id=None,
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            isolation_level="read_committed",
            auto_offset_reset="earliest",  # Whoever reads must look at the partition's start again afterwards.
            fetch_max_wait_ms=50,  # A fetch that waits at a partition's end holds up the next range.
            fetch_max_bytes=8 << 20,
            metrics_enabled=False,
        )
        self._open.callback(consumer.close)
        return consumer

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        errors = self._kafka.errors
        try:
            yield
        except errors.UnknownTopicOrPartitionError:
            raise SourceError(f"There is no topic {self.label}. Check its name.") from None
        except (errors.TopicAuthorizationFailedError, errors.GroupAuthorizationFailedError) as error:
            needs = "Read and DescribeConfigs on the topic, and Describe on the group"
            raise SourceError(f"Cannot read {self.label}: {error}. This user needs {needs}.") from None
        except (errors.KafkaError, OSError) as error:
            self.close()
            raise SourceError(
                f"Cannot read {self.label}: {str(error).rstrip('.')}. "
                "Check the host, the port and the TALLYSTICK_KAFKA_* settings."
            ) from None
