"""Adding shards up. The nth use of each shard number belongs to the nth round, unless it is a retry."""

from msgspec.structs import replace

from tallystick_schemas.figures.measures import combine
from tallystick_schemas.run_checks.index import CheckpointIndex, P
from tallystick_schemas.run_checks.records import Placement, ShardUse


def retried(points: CheckpointIndex[P], shard: P) -> P | None:
    """The checkpoint that already holds this shard, if there is nothing new that a new round could be equal to."""
    before = points.last_shard(shard.step)
    if before is None or not _repeats(shard, before) or shard.step.rule.expect != "same":
        return None
    whole = points.round_of_shards(shard.step, before.round)
    if whole is None or not whole.after:
        return None
    resent = []
    for step in dict.fromkeys((points[number].step.frame, points[number].step.name) for number in whole.after):
        use = (shard.emitter is not None and points.last_use(*step, shard.emitter)) or points.last_use(*step)
        if use is not None and use.last not in whole.after:
            resent.append(points[use.last])
    # A retried task also repeats the checkpoints that it took on the way.
    if any(shard.emitter is None or point.emitter != shard.emitter for point in resent):
        return None
    for point in resent:
        point.is_repeat = point.is_repeat or (point.judged and not point.after and point.step.dataset is None)
        points.save(point)
    return whole


def add(points: CheckpointIndex[P], shard: P) -> P:
    """Return the checkpoint that this shard is a part of. It is the shard itself if that is the first to come."""
    step = shard.step
    before = points.last_shard(step)
    turn = 0 if before is None else before.round + 1
    points.set_last_shard(step, ShardUse(turn, step.figures, shard.emitter, step.version))
    is_repeat = before is not None and _repeats(shard, before)
    whole = points.round_of_shards(step, turn)
    if whole is None:
        points.set_round_of_shards(step, turn, shard.number)
        shard.shards_out, shard.is_repeat = (step.shards or 1) - 1, is_repeat
        return shard
    if step.shard == 1:
        whole.id, whole.label = shard.id, shard.label
    whole.step = replace(step if step.shard == 1 else whole.step, figures=combine([whole.step.figures, step.figures]))
    whole.shards_out -= 1
    whole.is_repeat = whole.is_repeat and is_repeat
    whole.at, whole.time = max(whole.at, shard.at), max(whole.time, shard.time)
    whole.received = max(whole.received, shard.received)
    return whole


def follows_news(points: CheckpointIndex[P], whole: P) -> bool:
    """Shards that all repeat their figures are still a new round, if they follow other checkpoints than before."""
    use = points.last_shard(whole.step)
    earlier = None if use is None else points.round_of_shards(whole.step, use.round - 1)
    return earlier is None or set(earlier.after) != set(whole.after)


def _repeats(shard: Placement, before: ShardUse) -> bool:
    """One emitter that sends a shard twice is in a loop."""
    is_same = before.figures == shard.step.figures and before.version in (None, shard.step.version)
    return is_same and (shard.emitter is None or shard.emitter != before.emitter)
