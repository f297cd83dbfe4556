"""The marks that servers left in Kafka before they shared their outbox: offsets of a group with no members."""

from contextlib import closing

from tallystick_ledger.notify.settings import Receiver
from tallystick_ledger.notify.watermarks import Mark, identity
from tallystick_ledger.queries.changes import Kind
from tallystick_stream.kafka.admin import Admin
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.topics import Partition


class KafkaWatermarks:
    def __init__(self, bootstrap: str, prefix: str, started: float) -> None:
        self._cluster = Cluster(bootstrap, prefix)
        self.shared_before: float | None = started

    def read(self, receiver: Receiver) -> Mark:
        topics = self._cluster.topics
        places: dict[Kind, Partition] = {
            "alert": Partition(topics.outputs["alerts"], 0),
            "seal": Partition(topics.outputs["runs"], 0),
        }
        with closing(Admin(self._cluster.options)) as admin:
            found = admin.committed(f"{topics.prefix}.told.{identity(receiver)}", list(places.values()))
        return {kind: found[place] for kind, place in places.items() if found[place]}
