"""The subject stage: hands each message to its shard, and lets the shards answer each other until they come to rest."""

from collections.abc import Iterable, Mapping

from tallystick_stream.fold.messages import Addressed, ToSubjects
from tallystick_stream.fold.stage import Effects
from tallystick_stream.fold.state import SUBJECT_SPACE, Backing, Changes
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.shard import SubjectShard


class JointSubjectStage:
    """Some partitions out of `count`, each with the space that starts its keys, folded as if they were one.

    Trust then crosses them within a batch, in order of time, and nothing is published while it is on its way. What they
    have to tell other partitions is in the messages. With `delivers` off, so is what they tell each other.
    """

    def __init__(self, backing: Backing, spaces: Mapping[int, bytes], count: int, *, delivers: bool = True) -> None:
        self._post = post = Post(frozenset(spaces if delivers else ()), count)
        self.shards = {number: SubjectShard(backing, space, post, self._catch_up) for number, space in spaces.items()}

    def fold(self, messages: Iterable[Addressed]) -> Effects[ToSubjects]:
        post, shards = self._post, self.shards
        post.now = max(shard.latest_tick for shard in shards.values())
        for addressed in messages:
            if (received := getattr(addressed.message, "received", 0)) > post.now:
                post.now = received
            shards[addressed.partition].handle(addressed.message)
        self._catch_up()
        changes: Changes = {}
        for shard in shards.values():
            changes |= shard.take_changes()
        return Effects(*post.take(), changes)

    def _catch_up(self) -> None:
        post = self._post
        while True:
            if post.local:
                partition, message = post.local.popleft()
                self.shards[partition].deliver(message)
            elif post.lanes:
                lanes, post.lanes = post.lanes, {}
                for lane in lanes.values():
                    lane.finish()
            elif post.stirred:
                post.stirred.popitem()[1].refresh()
            elif work := post.next_work():
                work()
            elif post.unfinished:
                unfinished, post.unfinished = post.unfinished, {}
                for dataset in unfinished.values():
                    dataset.finish()
            else:
                break
        for shard in self.shards.values():
            shard.count_holds()


class SubjectStage:
    """One `partition` out of `count`."""

    def __init__(self, backing: Backing, partition: int = 0, count: int = 1) -> None:
        self._partition, self._stage = partition, JointSubjectStage(backing, {partition: SUBJECT_SPACE}, count)

    def fold(self, messages: Iterable[ToSubjects]) -> Effects[ToSubjects]:
        return self._stage.fold([Addressed(self._partition, message) for message in messages])
