"""Which worker gets which partitions, and whom it must fence to have them.

Halve the partition numbers again and again, and each part on the way is a *block*. A worker covers its numbers with
the largest blocks that fit, and each block has one transactional id. A worker starts its own id and then fences that of
every block which overlaps it. So of two that open overlapping blocks, in whatever order, at most one can commit.
"""

from collections.abc import Iterator, Mapping, Set
from typing import Any

from aiokafka.cluster import ClusterMetadata
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.topics import INTERNAL, STAGES, Partition, StageName


class NeighboursAssignor(RangePartitionAssignor):  # type: ignore[misc]
    """Each worker gets a stretch of neighbouring numbers, and the same in every stage.

    A group agrees on one assignor by its name, so these workers never share a group with ones that deal otherwise.
    """

    name = "tallystick-blocks"

    @classmethod
    def assign(cls, cluster: ClusterMetadata, members: Mapping[str, Any]) -> dict[str, Any]:
        topics = {topic for member in members.values() for topic in member.subscription}
        numbers = {topic: sorted(cluster.partitions_for_topic(topic) or ()) for topic in topics}
        count = max((len(numbers[topic]) for topic in topics if topic.endswith(f"{INTERNAL}runs-input")), default=0)
        dealt = {}
        for place, name in enumerate(sorted(members)):
            shares = [
                (topic, [n for n in numbers[topic] if count and n % count * len(members) // count == place])
                for topic in sorted(members[name].subscription)
            ]
            dealt[name] = ConsumerProtocolMemberAssignment(cls.version, shares, b"")
        return dealt


def blocks_of(held: Set[int], whole: range) -> Iterator[range]:
    if held >= set(whole):
        yield whole
    else:
        for half in _halves(whole):
            yield from blocks_of(held, half)


def sources_of(block: range, layout: Layout) -> dict[Partition, StageName]:
    """Its input, in the order of the stages. The events topic may have more partitions than the others, or fewer."""
    return {
        Partition(layout.topics.inputs[stage], number): stage
        for stage in STAGES
        for number in range(layout.event_partitions if stage == "route" else layout.partitions)
        if number % layout.partitions in block
    }


def transactional_id(block: range, layout: Layout) -> str:
    return f"{layout.topics.prefix}.block.{block[0]}-{block[-1]}"


def rivals_of(block: range, layout: Layout) -> list[str]:
    """The other ids under which one of its shards may have been written. Release 0.1 had one for each shard."""
    blocks = [other for other in _overlapping(block, range(layout.partitions)) if other != block]
    shards = [f"{layout.topics.prefix}.{stage}.{p.partition}" for p, stage in sources_of(block, layout).items()]
    return [transactional_id(other, layout) for other in blocks] + shards


def _overlapping(block: range, whole: range) -> Iterator[range]:
    if whole.start < block.stop and block.start < whole.stop:
        yield whole
        for half in _halves(whole):
            yield from _overlapping(block, half)


def _halves(whole: range) -> tuple[range, ...]:
    middle = (len(whole) + 1) // 2
    return (whole[:middle], whole[middle:]) if len(whole) > 1 else ()
