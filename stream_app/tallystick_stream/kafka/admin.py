"""Looking at topics and making them. kafka-python does this, because aiokafka does not report a topic's id."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from tallystick_stream.kafka import client_patches
from tallystick_stream.kafka.topics import Partition, Refusal

_ALREADY_DONE = (errors.NoError, errors.TopicAlreadyExistsError)
_REFUSED = (errors.TopicAuthorizationFailedError, errors.PolicyViolationError, errors.InvalidConfigurationError)
# With another value for one of these, records can be lost or refused, or times can be wrong.
_RELIED_ON = ("cleanup.policy", "retention.ms", "retention.bytes", "max.message.bytes", "message.timestamp.type")

log = logging.getLogger(__name__)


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
                raise Refusal(f"Kafka does not let this user see {topic['name']}. Grant it the topics of the prefix.")
            elif error is not errors.UnknownTopicOrPartitionError:
                raise error(topic["name"])
        return found

    def create(self, counts: dict[str, int], settings: dict[str, dict[str, str]]) -> None:
        replicas = min(3, len(self._client.describe_cluster()["brokers"]))
        safety = {"min.insync.replicas": "2"} if replicas == 3 else {}
        wanted = {
            name: {"num_partitions": count, "replication_factor": replicas, "configs": settings[name] | safety}
            for name, count in counts.items()
        }
        for topic in self._client.create_topics(wanted, raise_errors=False)["topics"]:
            error = errors.for_code(topic["error_code"])
            if error in _REFUSED:
                raise Refusal(
                    f"Kafka refused to create {topic['name']}: {topic.get('error_message') or error.__name__} "
                    "Allow it, or create the topics as docs/kafka.md lists them."
                )
            if error not in _ALREADY_DONE:
                raise error(topic["name"])
        self._client.wait_for_topics(list(counts))

    def grow(self, counts: dict[str, int]) -> None:
        self._client.create_partitions(counts)

    def configure(self, settings: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        """Give our settings to topics that a producer created by accident. What someone has set on a topic stays."""
        resources = [ConfigResource("TOPIC", name) for name in settings]
        described = self._client.describe_configs(resources, config_filter="all")["topic"]
        values, repairs = {}, []
        for name, wanted in settings.items():
            configs = described[name]
            values[name] = {key: config["value"] for key, config in configs.items()}
            differing = {key: value for key, value in wanted.items() if values[name].get(key, value) != value}
            chosen = {key for key in differing if configs[key]["config_source"] == "DYNAMIC_TOPIC_CONFIG"}
            for key in chosen.intersection(_RELIED_ON):
                log.warning(f"{name} has {key}={values[name][key]}, and Tallystick's guarantees need {wanted[key]}")
            if unset := {key: value for key, value in differing.items() if key not in chosen}:
                repairs.append(ConfigResource("TOPIC", name, unset))
        if repairs:
            results = self._client.alter_configs(repairs, raise_on_unknown=False)["topic"]
            for name, result in results.items():
                if result != "OK":
                    raise Refusal(f"Kafka refused to change the settings of {name}: {result}. See docs/kafka.md.")
        return values

    def unsafe_settings(self, settings: dict[str, dict[str, str]]) -> list[tuple[str, str, str]]:
        """Each topic, setting and value that is not what the guarantees rest on."""
        resources = [ConfigResource("TOPIC", name) for name in settings]
        described = self._client.describe_configs(resources, config_filter="all")["topic"]
        return [
            (name, key, value)
            for name, wanted in settings.items()
            for key in _RELIED_ON
            if key in wanted and (value := described[name].get(key, {}).get("value", wanted[key])) != wanted[key]
        ]

    def lag(self, group: str, partitions: list[Partition]) -> int:
        asked = [TopicPartition(*partition) for partition in partitions]
        ends = self._client.list_partition_offsets(dict.fromkeys(asked, OffsetSpec.LATEST))
        done = self._client.list_group_offsets({group: asked})[group]
        return sum(max(ends[one].offset - max(done[one].offset if one in done else 0, 0), 0) for one in asked)

    def delete_before(self, offsets: dict[Partition, int]) -> None:
        self._client.delete_records({TopicPartition(*partition): offset for partition, offset in offsets.items()})

    def members(self, group: str) -> int:
        return len(self._client.describe_groups([group])[group]["members"])

    def close(self) -> None:
        self._client.close()
