"""A run as an Atum `_INFO` file."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import Any

from tallystick.measuring.names import parse
from tallystick_ledger.errors import LedgerError
from tallystick_schemas import canonical, times
from tallystick_schemas.dialects import atum

Row = dict[str, Any]

_METADATA = ("sourceApplication", "country", "historyType", "dataFilename", "sourceType", "version", "informationDate")


def document(run: Row, facts: Row, overrides: Row, checkpoints: Sequence[Row], note: Callable[[str], None]) -> Row:
    """`facts` is the run's info. `checkpoints` holds the events of one line of checkpoints, in order."""
    facts = facts | {key: value for event in checkpoints for key, value in _own_info(event).items()} | overrides
    defaults = {
        "sourceApplication": run["job"],
        "country": "",
        "historyType": "Snapshot",
        "dataFilename": next(
            (c[role] for c in reversed(checkpoints) for role in ("writes", "appends") if c.get(role)), ""
        ),
        "sourceType": "",
        "version": 1,
        "informationDate": _information_date(run),
    }
    metadata = {key: _text(facts.get(key, defaults[key])) for key in _METADATA}
    if not (metadata["version"].isascii() and metadata["version"].isdigit()):
        raise LedgerError(
            f"Atum needs a whole number as the version, not {metadata['version']!r}. Pass --set version=1."
        )
    extra = {key: _text(value) for key, value in facts.items() if key not in _METADATA}
    return {
        "metadata": metadata | {"version": int(metadata["version"]), "additionalInfo": extra},
        "runUniqueId": run["parent"] if checkpoints[0].get("emitter") == "atum" and run["parent"] else run["run"],
        "checkpoints": _stages(run, checkpoints, note),
    }


def _own_info(event: Row) -> Row:
    """A stage that came from an _INFO file keeps its own fields as its info."""
    return {} if event.get("emitter") == "atum" else event.get("info") or {}


def _stages(run: Row, checkpoints: Sequence[Row], note: Callable[[str], None]) -> list[Row]:
    stages, began = [], run["started"]
    control_names: dict[str, str] = {}
    for order, event in enumerate(checkpoints, start=1):
        # Atum's readers pair controls by name and position, and a renamed column keeps both.
        control_names = {(event.get("renames") or {}).get(old, old): name for old, name in control_names.items()}
        controls = []
        for measure in dict.fromkeys([*(m for m in control_names if m in event["measures"]), *event["measures"]]):
            if control := _control(measure, _text(event["measures"][measure])):
                controls.append({"controlName": control_names.setdefault(measure, control[0]), **control[1]})
            else:
                note(f"Atum has no control for {measure}, so it is left out of {event['name']!r}.")
        stage = {
            "name": event["name"],
            "software": "Tallystick",
            "processStartTime": _time(began or event["time"]),
            "processEndTime": _time(event["time"]),
            "workflowName": run["job"],
        }
        original = event["info"] if event.get("emitter") == "atum" else {}
        stages.append(stage | original | {"order": order, "controls": controls})
        began = event["time"]
    return stages


def _control(name: str, value: str) -> tuple[str, Row] | None:
    function = name.partition("(")[0]
    if function not in atum.CONTROL_TYPES or not (name == "count" or name.endswith(")")):
        return None
    columns = parse(name).columns
    if len(columns) != (function != "count"):
        return None
    kind = atum.CONTROL_TYPES[function]
    control = {"controlType": kind, "controlCol": columns[0] if columns else "*", "controlValue": value}
    return f"{columns[0]}{kind[0].upper()}{kind[1:]}" if columns else "recordCount", control


def _text(value: Any) -> str:
    return value if isinstance(value, str) else canonical.dumps(value).decode()


def _time(instant: str) -> str:
    return times.parse(instant).strftime("%d-%m-%Y %H:%M:%S +0000")


def _information_date(run: Row) -> str:
    """The run's partition, if that is a date, or else the day on which it started."""
    try:
        day: date | datetime = date.fromisoformat((run["partition"] or "").rpartition("=")[2])
    except ValueError:
        day = times.parse(run["started"])
    return day.strftime("%d-%m-%Y")
