"""How far streams are audited, and what stands against them."""

from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from tallystick_ledger.queries import runs
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas import spans

_ORDER = "order by dataset, job, regexp_replace(lane, '[0-9]+$', ''), length(lane), lane"
_LANES_NAMED = 12
_RANGES_SHOWN = 12
_LANES_SHOWN = 200

_TOTALS = """
    select dataset, job, lane, state, sum(to_offset - from_offset)::bigint as offsets from spans
    where dataset in $1 group by all
"""
# A lane's latest ranges, and first of all those that something stands against.
_LISTED = f"""
    from spans where dataset in $1 qualify row_number() over (
        partition by dataset, job, lane order by accepted is null and (alert is not null or state = 'unchecked') desc,
        from_offset desc
    ) <= {_RANGES_SHOWN} order by from_offset
"""


class Lane(NamedTuple):
    row: Row
    name: str
    offsets: dict[str, int]
    """By state."""
    ranges: list[Row]


def of_dataset(ledger: Ledger, dataset: str) -> list[Row]:
    """The lanes of a stream, or of the streams that feed a dataset."""
    return ledger.records(f"from streams where dataset = $1 or target = $1 {_ORDER}", [dataset])


def of_job(ledger: Ledger, job: str) -> list[Row]:
    return ledger.records(f"from streams where job = ? {_ORDER}", [job])


def only_audits(ledger: Ledger, run: Row) -> bool:
    """Whether its lanes say all that there is to say of a run: it has sent nothing but spans, and is not in trouble."""
    if run["outcome"] not in (None, "succeeded") or run["status"] == "overdue" or run["complete"] is False:
        return False
    others = f"select 1 from entry.event where {runs.OF_THE_RUN} and (type in ('lineage', 'report') or "
    others += "type = 'checkpoint' and not json_exists(body, '$.span')) limit 1"
    return not ledger.rows(others, runs.scope(run, runs.seal_of(ledger, run)))


def reach(lanes: list[Row]) -> list[str]:
    """A sentence for each stream and job."""
    sentences = []
    for (dataset, job), found in groupby(lanes, itemgetter("dataset", "job")):
        parts = list(map(_reach, found))
        more = f", and {len(parts) - _LANES_NAMED:,} more" * (len(parts) > _LANES_NAMED)
        sentences.append(f"{dataset}, as {job} reads it: {'; '.join(parts[:_LANES_NAMED])}{more}")
    return sentences


def with_ranges(ledger: Ledger, dataset: str) -> list[Lane]:
    """Those that something stands against come first."""
    from tallystick_ledger.queries.standing import WORST_FIRST  # It loads every model, which `gate` does without.

    rows = sorted(of_dataset(ledger, dataset), key=lambda row: WORST_FIRST.index(row["trust"]))[:_LANES_SHOWN]
    if not rows:
        return []
    key, names = itemgetter("dataset", "job", "lane"), [sorted({row["dataset"] for row in rows})]
    lanes = {key(row): Lane(row, spans.lane_named(row["lane"]), {}, []) for row in rows}
    for total in ledger.records(_TOTALS, names):
        if key(total) in lanes:
            lanes[key(total)].offsets[total["state"]] = total["offsets"]
    for one in ledger.records(_LISTED, names):
        if key(one) in lanes:
            lanes[key(one)].ranges.append(one)
    return list(lanes.values())


def _reach(lane: Row) -> str:
    name = spans.lane_named(lane["lane"])
    if lane["audited_to"] is None:
        return f"{name} is not audited yet"
    written = f", written {lane['last'][:19]}Z" if lane["last"] else ""
    return f"{name} is audited up to offset {lane['audited_to'] - 1}{written}"
