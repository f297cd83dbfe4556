"""Marks kept in Kafka, as the offsets of a group with no members, so that they outlive the server's folder."""

from typing import Any

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.structs import OffsetAndMetadata

from tallystick_ledger.notify.settings import Receiver
from tallystick_ledger.notify.watermarks import Mark, identity
from tallystick_ledger.queries.changes import Kind
from tallystick_stream.kafka import client_patches
from tallystick_stream.kafka.cluster import Cluster


class KafkaWatermarks:
    is_shared = True

    def __init__(self, bootstrap: str, prefix: str) -> None:
        cluster = Cluster(bootstrap, prefix)
        self._options, self._prefix = cluster.options, prefix
        self._partitions: dict[Kind, TopicPartition] = {
            "alert": TopicPartition(cluster.topics.outputs["alerts"], 0),
            "seal": TopicPartition(cluster.topics.outputs["runs"], 0),
        }
        self._client: Any = None

    def read(self, receiver: Receiver) -> Mark:
        group = self._group(receiver)
        found = self._admin().list_group_offsets({group: list(self._partitions.values())})[group]
        offsets = {kind: found[place].offset for kind, place in self._partitions.items() if place in found}
        return {kind: offset for kind, offset in offsets.items() if offset > 0}

    def write(self, receiver: Receiver, mark: Mark) -> None:
        offsets = {self._partitions[kind]: OffsetAndMetadata(time, "a time", -1) for kind, time in mark.items()}
        for error in self._admin().alter_group_offsets(self._group(receiver), offsets).values():
            if error is not errors.NoError:
                raise error

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()

    def _group(self, receiver: Receiver) -> str:
        return f"{self._prefix}.told.{identity(receiver)}"

    def _admin(self) -> Any:
        if self._client is None:
            client = KafkaAdminClient.__new__(KafkaAdminClient)
            try:
                client.__init__(**self._options, bootstrap_timeout_ms=3000)
            except Exception:
                client_patches.close_half_made(client)
                raise
            self._client = client
        return self._client
