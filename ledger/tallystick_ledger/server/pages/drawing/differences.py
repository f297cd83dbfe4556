"""What a run's page shows at a glance of a reconciliation, of groups and of a dbt model. A job may send any `info`."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from tallystick_ledger.queries.lookup import Row
from tallystick_schemas.figures import exact
from tallystick_schemas.figures.measures import kind_of

_GROUP_CHECKS = 100
_GROUPED_CHECKPOINTS = 10
_CHANGES = ("missing", "extra", "changed", "duplicated")


class Side(NamedTuple):
    name: str
    location: str
    rows: str | None
    only: list[Any]
    """The columns that the other side lacks."""


class Reconciled(NamedTuple):
    sides: list[Side]
    records: dict[str, int]
    columns: list[tuple[str, int]]


class Grouped(NamedTuple):
    point: Row
    checks: list[tuple[Row, float]]
    """Each with its difference as a share of the largest in that measure, from -1 to 1."""
    total: int


def reconciliation(run: Row, points: Sequence[Row], params: Any, info: Any) -> Reconciled | None:
    if run["code"] != "tallystick reconcile":
        return None
    counts = {point["checkpoint"]: point["measures"].get("count") for point in points}
    only_in = {side: names for side, names in _object(info, "only_in").items() if isinstance(names, list)}
    sides = [Side(n, _object(params).get(n, ""), counts.get(n), only_in.get(n, [])) for n in ("source", "target")]
    records, columns = (_counts(_object(info, key)) for key in ("records", "changes_by_column"))
    records = dict.fromkeys(_CHANGES, 0) | records if records else {}
    return Reconciled(sides, records, sorted(columns.items(), key=lambda column: -column[1]))


def groups(points: Sequence[Row]) -> list[Grouped]:
    """The largest differences first."""
    found = []
    for point in points:
        checks = [(check, _difference(check)) for check in point["checks"] if check["group"] is not None]
        largest: dict[str, Decimal] = defaultdict(Decimal)
        for check, difference in checks:
            largest[check["measure"]] = max(largest[check["measure"]], abs(difference))
        shares = [(check, float(amount / largest[check["measure"]]) if amount else 0) for check, amount in checks]
        shares.sort(key=lambda pair: (pair[0]["measure"] != "count", pair[0]["measure"], -abs(pair[1])))
        found += [Grouped(point, shares[:_GROUP_CHECKS], len(shares))] if shares else []
    return found[:_GROUPED_CHECKPOINTS]


def model(points: Sequence[Row]) -> Row | None:
    """The checkpoint of a dbt model, whose checks are its laws."""
    is_a_model = len(points) == 2 and points[0]["checkpoint"] == f"laws of {points[1]['checkpoint']}"
    return points[1] if is_a_model else None


def _difference(check: Row) -> Decimal:
    is_an_amount = check["difference"] and kind_of(check["measure"]).modulus is None
    return (exact.number(check["difference"]) if is_an_amount else None) or Decimal()


def _object(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = _object(value).get(key)
    return value if isinstance(value, dict) else {}


def _counts(values: dict[str, Any]) -> dict[str, int]:
    numbers = {name: str(value) for name, value in values.items()}
    return {name: int(text) for name, text in numbers.items() if text.isdecimal() and len(text) < 20 and int(text)}
