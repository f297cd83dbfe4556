"""Looking at topics and making them. kafka-python does this, because aiokafka does not report a topic's id."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from tallystick_stream.kafka import client_patches, hazards
from tallystick_stream.kafka.hazards import Hazard
from tallystick_stream.kafka.topics import ESSENTIAL, Partition, Refusal, Topics

_ALREADY_DONE = (errors.NoError, errors.TopicAlreadyExistsError)
_REFUSED = (errors.TopicAuthorizationFailedError, errors.PolicyViolationError, errors.InvalidConfigurationError)
_DOCTOR = "`tallystick doctor --kafka` names the ACLs and settings that are missing."


class Described(NamedTuple):
    counts: dict[str, int]
    ids: dict[str, str]


class Admin:
    """Every method blocks."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._client = KafkaAdminClient.__new__(KafkaAdminClient)
        try:
            self._client.__init__(**options, bootstrap_timeout_ms=5000, reconnect_backoff_max_ms=1000)
        except Exception:
            client_patches.close_half_made(self._client)
            raise

    def describe(self, names: list[str]) -> Described:
        """Those that exist."""
        found = Described({}, {})
        for topic in self._client.describe_topics(names):
            error = errors.for_code(topic["error_code"])
            if error is errors.NoError:
                found.counts[topic["name"]] = len(topic["partitions"])
                found.ids[topic["name"]] = str(topic.get("topic_id") or "")
            elif error is errors.TopicAuthorizationFailedError:
                raise Refusal(f"Kafka does not let this user see {topic['name']}. {_DOCTOR}")
            elif error is not errors.UnknownTopicOrPartitionError:
                raise error(topic["name"])
        return found

    def allowed(self, names: list[str]) -> dict[str, set[str]]:
        """What this user may do with each topic. Those that are known not to exist are left out."""
        return {
            topic["name"]: set(topic.get("authorized_operations") or ())
            for topic in self._client.describe_topics(names)
            if topic["error_code"] != errors.UnknownTopicOrPartitionError.errno
        }

    def may_join(self, group: str) -> bool:
        try:
            found = self._client.describe_groups([group])[group]
        except errors.GroupAuthorizationFailedError:
            return False
        return "Authorization" not in str(found["error"]) and "READ" in (found["authorized_operations"] or ["READ"])

    def create(self, counts: dict[str, int], settings: dict[str, dict[str, str]]) -> None:
        """With as many replicas as the broker gives by default."""
        for attempt in (settings, {name: _essential(configs) for name, configs in settings.items()}):
            wanted = {name: {"num_partitions": count, "configs": attempt[name]} for name, count in counts.items()}
            refusal = None
            for topic in self._client.create_topics(wanted, raise_errors=False)["topics"]:
                error = errors.for_code(topic["error_code"])
                if error in _REFUSED:
                    refusal = f"{topic['name']}: {topic.get('error_message') or error.__name__}"
                elif error not in _ALREADY_DONE:
                    raise error(f"{topic['name']}: {topic.get('error_message')}")
            if refusal is None:
                self._client.wait_for_topics(list(counts))
                return
        raise Refusal(f"Kafka refused to create {refusal} Allow it, or create the topics of docs/reference/kafka.md.")

    def grow(self, counts: dict[str, int]) -> None:
        try:
            self._client.create_partitions(counts)
        except _REFUSED:
            wanted = ", ".join(f"{name} to {count}" for name, count in counts.items())
            raise Refusal(
                f"Some topics have too few partitions, and this user may not add any. Raise {wanted}."
            ) from None

    def configure(self, topics: Topics) -> dict[str, dict[str, str]]:
        """Give our settings to the topics that lack them, where we may. What someone has set on a topic stays."""
        settings = topics.settings()
        described = self._configs(list(settings))
        unset = {
            name: {
                key: value
                for key, value in settings[name].items()
                if key in configs and configs[key]["value"] != value
                if configs[key]["config_source"] != "DYNAMIC_TOPIC_CONFIG"
            }
            for name, configs in described.items()
        }
        refused = self._alter({name: _essential(unset[name]) for name in self._alter(unset)})
        values = {name: _values(configs) for name, configs in described.items()}
        for name in refused:
            if name in topics.states.values() and "cleanup.policy" in unset[name] and hazards.can_expire(values[name]):
                raise Refusal(
                    f"{name} would let the workers' state expire, and Kafka refused to change that. "
                    f"Set cleanup.policy=compact on it. {_DOCTOR}"
                )
        return values

    def hazards(self, topics: Topics, names: list[str]) -> dict[Hazard, list[str]]:
        """Each with the topics that have it."""
        found, described = defaultdict(list), self._configs(names)
        brokers = len(self._client.describe_cluster()["brokers"])
        for topic in self._client.describe_topics(names):
            name, values = topic["name"], _values(described.get(topic["name"], {}))
            replicas = min(len(partition["replica_nodes"]) for partition in topic["partitions"])
            for hazard in (*hazards.of_settings(topics, name, values), *hazards.of_replicas(replicas, brokers, values)):
                found[hazard].append(name)
        return found

    def _configs(self, names: list[str]) -> dict[str, dict[str, Any]]:
        """Of those whose settings this user may see."""
        resources = [
            ConfigResource("TOPIC", name) for name, may in self.allowed(names).items() if "DESCRIBE_CONFIGS" in may
        ]
        return self._client.describe_configs(resources, config_filter="all")["topic"] if resources else {}

    def _alter(self, changes: dict[str, dict[str, str]]) -> list[str]:
        """Return the topics that Kafka would not change."""
        if not (resources := [ConfigResource("TOPIC", name, some) for name, some in changes.items() if some]):
            return []
        results = self._client.alter_configs(resources, raise_on_unknown=False)["topic"]
        return [name for name, result in results.items() if result != "OK"]

    def lag(self, group: str, partitions: list[Partition]) -> int:
        asked = [TopicPartition(*partition) for partition in partitions]
        ends = self._client.list_partition_offsets(dict.fromkeys(asked, OffsetSpec.LATEST))
        done = self.committed(group, partitions)
        return sum(max(ends[TopicPartition(*one)].offset - done[one], 0) for one in partitions)

    def committed(self, group: str, partitions: list[Partition]) -> dict[Partition, int]:
        """0 where the group has no offset."""
        found = self._client.list_group_offsets({group: [TopicPartition(*one) for one in partitions]})[group]
        return dict.fromkeys(partitions, 0) | {Partition(*one): max(at.offset, 0) for one, at in found.items()}

    def delete_before(self, offsets: dict[Partition, int]) -> None:
        self._client.delete_records({TopicPartition(*partition): offset for partition, offset in offsets.items()})

    def members(self, group: str) -> int:
        return len(self._client.describe_groups([group])[group]["members"])

    def close(self) -> None:
        self._client.close()


def _essential(settings: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in settings.items() if key in ESSENTIAL}


def _values(configs: dict[str, Any]) -> dict[str, str]:
    return {key: config["value"] for key, config in configs.items() if config["value"] is not None}
