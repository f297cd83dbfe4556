"""Comparing any two checkpoints, by the sketches in their events."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries import runs
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas.figures import differences, sketches
from tallystick_schemas.figures.differences import Differences
from tallystick_schemas.figures.sketches import Sketch

_POINTS = f"""
    select id, frame, checkpoint, shard, dataset, partition, (body ->> '$.shards')::bigint as shards,
           body -> '$.renames' as renames
    from entry.event where {runs.OF_THE_RUN} and type = 'checkpoint'
    order by if(count(seq) over () = count(*) over (), seq, 0), time, received
"""
_SKETCHES = f"select body -> '$.sketch' from entry.event where {runs.OF_THE_RUN} and id in (select unnest($4))"
_NAMES_SHOWN = 20


class _Run(NamedTuple):
    id: str
    scope: list[str]
    points: list[Row]


def between_checkpoints(
    ledger: Ledger, run: Row, before: str, after: str, before_run: Row | None = None
) -> Differences:
    """Each side is an id, a name or `frame/name`, or several joined by `+`. A name means its latest use."""
    ours = _run(ledger, run)
    theirs = ours if before_run is None else _run(ledger, before_run)
    was, now = _sketches(ledger, theirs, before), _sketches(ledger, ours, after)
    renames = [json.loads(point["renames"] or "null") or {} for point in ours.points]
    sides = [[_renamed(sketch, renames, now[0].measure) for sketch in side] for side in (was, now)]
    found = differences.between(sides[0], sides[1])
    if found is None:
        kinds = " and ".join(dict.fromkeys(map(_described, [*sides[0], *sides[1]])))
        raise LedgerError(f"The sketches cannot be compared: they are {kinds}. Give both the same fingerprint and key.")
    return found


def _run(ledger: Ledger, run: Row) -> _Run:
    scope = runs.scope(run, runs.seal_of(ledger, run))
    return _Run(run["run"], scope, ledger.records(_POINTS, scope))


def _sketches(ledger: Ledger, run: _Run, names: str) -> list[Sketch]:
    found = []
    for name in [names] if _uses(run, names) else [part.strip() for part in names.split("+")]:
        texts = ledger.rows(_SKETCHES, [*run.scope, _ids(run, name)])
        try:
            found += [sketches.from_json(json.loads(text or "null")) for (text,) in texts]
        except ValueError:
            raise LedgerError(
                f"Checkpoint {name!r} has no sketch, so its records cannot be named. "
                'Name a key in the job, as in run.track(frame, key="id").'
            ) from None
    return found


def _uses(run: _Run, name: str) -> list[Row]:
    by_id = [point for point in run.points if point["id"] == name]
    return by_id or [p for p in run.points if name in (p["checkpoint"], f"{p['frame']}/{p['checkpoint']}")]


def _ids(run: _Run, name: str) -> list[str]:
    """The one event of a checkpoint, or the latest of each of its shards."""
    uses = _uses(run, name)
    if not uses:
        names = list(dict.fromkeys(point["checkpoint"] for point in run.points))[:_NAMES_SHOWN]
        raise LedgerError(f"Run {run.id} has no checkpoint {name!r}. It has: {', '.join(names) or 'none'}.")
    if len(frames := dict.fromkeys(f"{point['frame']}/{name}" for point in uses)) > 1:
        raise LedgerError(f"Several frames have a checkpoint {name!r}. Give one of: {', '.join(frames)}.")
    last = uses[-1]
    if last["shard"] is None:
        return [last["id"]]
    same = ("frame", "checkpoint", "shards", "dataset", "partition")
    shards = {point["shard"]: point["id"] for point in run.points if all(point[key] == last[key] for key in same)}
    if len(shards) < last["shards"]:
        raise LedgerError(
            f"Only {len(shards)} of the {last['shards']} shards of {name!r} have come. Wait for the rest."
        )
    return list(shards.values())


def _renamed(sketch: Sketch, renames: Sequence[dict[str, str]], wanted: str) -> Sketch:
    """Follow the run's renames, in their order, as far as the name that is wanted."""
    name = sketch.measure
    for step in renames:
        name = name if name == wanted else step.get(name, name)
    return replace(sketch, measure=wanted) if name == wanted else sketch


def _described(sketch: Sketch) -> str:
    return f"of {sketch.measure} with {sketch.mode} keys in column {'+'.join(str(n + 1) for n in sketch.key)}"
