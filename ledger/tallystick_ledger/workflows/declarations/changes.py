"""The difference between what files declare and what the ledger holds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tallystick_ledger.store.ledger import Ledger
from tallystick_ledger.workflows.declarations.files import Declaration, Declared, Kind, fields_of
from tallystick_schemas import canonical, cron, events

_APPLIED = "x_applied"
"""On each event that `apply` sends, with its file's `source`."""

# A file that names a job speaks for these. Any other field may be kept by another sender, such as `code` by a build.
_ALWAYS_THE_FILES = ("owner", "runbook", "schedule", "requires", "bounds")
_CLEARED: dict[str, Any] = {
    **dict.fromkeys(("owner", "runbook", "sql", "code", "command"), ""),
    **{key: [] for key in ("inputs", "outputs", "requires", "aliases")},
    **{key: {} for key in ("bounds", "info")},
    "max_lag": 0,
    "duplicates": "allow",
    "schedule": {"cron": cron.NEVER},
}
# Each event that still has the last word on some key. It comes whole, as DuckDB's JSON functions round long numbers.
_LATEST = f"""
    with given as (
        select type, if(type = 'job', job, dataset) as name, body, time, n, unnest(json_keys(body)) as key
        from derived.declarations
    ), latest as (
        from given
        where case when key in {(*_CLEARED, "job", _APPLIED)} then json_type(body, '$.' || key) != 'NULL' end
        qualify row_number() over (partition by type, name, key order by time desc, n desc) = 1
    )
    select type, name, body, list(key) from latest group by all
"""


class Held(NamedTuple):
    """A field's value in the ledger."""

    value: Any
    source: str | None
    """None if it did not come from a file."""


Holdings = dict[tuple[Kind, str], dict[str, Held]]


class Change(NamedTuple):
    kind: Kind
    name: str
    action: str
    fields: dict[str, Any]
    source: str

    def event(self) -> dict[str, Any]:
        return {"type": self.kind, self.kind: self.name, **self.fields, _APPLIED: self.source}


def holdings(ledger: Ledger) -> Holdings:
    found: Holdings = {}
    for kind, name, body, keys in ledger.rows(_LATEST):
        event, _ = canonical.loads(body.encode())
        found.setdefault((kind, name), {}).update({key: Held(event[key], event.get(_APPLIED)) for key in keys})
    return found


def changes(declared: Declared, held: Holdings) -> Iterator[Change]:
    for kind, name, fields, source in declared.declarations:
        known = held.get((kind, name))
        differing = _differing(Declaration(kind, name, fields), known or {})
        has_moved = known is not None and _APPLIED in known and known[_APPLIED].value != source
        if known is None or differing or has_moved:
            yield Change(kind, name, "added" if known is None else "changed", differing, source)


def blind_changes(declared: Declared) -> Iterator[Change]:
    """For a ledger that cannot be read: everything, whether it has changed or not."""
    for kind, name, fields, source in declared.declarations:
        cleared = {key: _CLEARED[key] for key in _ALWAYS_THE_FILES if key in fields_of(kind)}
        yield Change(kind, name, "sent", cleared | fields, source)


def leftovers(declared: Declared, held: Holdings) -> Iterator[Change]:
    """What clears the jobs and datasets that these sources once declared, and no longer do."""
    named = {(declaration.kind, declaration.name) for declaration in declared.declarations}
    for (kind, name), known in sorted(held.items()):
        if (kind, name) not in named and _APPLIED in known and known[_APPLIED].value in declared.sources:
            applied = {key: field for key, field in known.items() if field.source is not None}
            if fields := _differing(Declaration(kind, name, {}), applied):
                yield Change(kind, name, "cleared", fields, known[_APPLIED].value)


def _differing(declaration: Declaration, known: dict[str, Held]) -> dict[str, Any]:
    kind = declaration.kind
    owned = [key for key, field in known.items() if key in _ALWAYS_THE_FILES or field.source is not None]
    wanted = {key: _CLEARED[key] for key in fields_of(kind) if key in owned and key in _CLEARED} | declaration.fields
    return {
        key: value
        for key, value in wanted.items()
        if _meaning(kind, key, value) != _meaning(kind, key, known[key].value if key in known else _CLEARED.get(key))
    }


def _meaning(kind: Kind, key: str, value: Any) -> Any:
    """The same for two spellings of one value, such as 1 and "1"."""
    written, _ = canonical.loads(canonical.dumps({kind: "any", key: value}))
    return events.MODELS[kind].model_validate(written).model_dump(include={key})
