"""What a redaction leaves of each entry, and putting that in its place."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from tallystick_ledger.store.amendment import Amendment
from tallystick_ledger.store.entry_lines import EntryLines
from tallystick_ledger.store.receipts import ErasureEntry
from tallystick_schemas import canonical, events
from tallystick_schemas.entries import REDACTED
from tallystick_stream.fold import findings

_FREE_TEXT = {"info", "params", "error", "sketch", "diagnosis", "sql"}
_PARTS: dict[str, type[events.Part]] = {"inputs": events.Usage, "outputs": events.Usage, "assertions": events.Assertion}
_ROWS_AT_ONCE = 200
_MENTIONS = """
    select run, unnest(regexp_extract_all(message, '\\$attachment":"([0-9a-f]{32})', 1)) as digest
    from (
        select run, message from entry.event union all select run, message from entry.statement
        union all select run, body from entry.stray
    )
"""
ATTACHMENTS_IN_USE = f"select digest from ({_MENTIONS})"
_ITS_OWN = f"""digest in (
    select digest from ({_MENTIONS}) group by digest having bool_and(run is not distinct from $1)
)"""


def stripped(body: str) -> str:
    """An event's names and figures, without its free text and the fields that we do not know."""
    document = canonical.loads(body.encode())[0]
    kept = _known(document, events.MODELS[document["type"]])
    for name in _PARTS.keys() & kept.keys():
        kept[name] = [_known(item, _PARTS[name]) if isinstance(item, dict) else item for item in kept[name]]
    kept |= {"values": {}} if "values" in kept else {}
    return canonical.canonical(kept).decode()


def _known(document: dict[str, Any], model: type[events.Part]) -> dict[str, Any]:
    wanted = model.model_fields.keys() - _FREE_TEXT
    return {name: value for name, value in document.items() if name in wanted and value is not None}


_SUMMARY = dict.fromkeys(["params", "info", "error"])
_REASONS = ("reason", "strict_reason", "unchecked_reason")
_Replacement = str | Callable[[str], str] | None


def _erased(run: str) -> dict[str, tuple[str, dict[str, _Replacement]]]:
    """For each table: which rows hold the run's text, and what stands in each column. Attachments come first."""

    def quoting(reason: str) -> str:
        return reason and findings.redacted(reason, run)

    return {
        "attachment": (_ITS_OWN, {"body": "null"}),
        "event": ("run = $1", {"body": stripped, "message": None}),
        "seal": ("run = $1", {**_SUMMARY}),
        "progress": ("run = $1", {**_SUMMARY}),
        "records": ("run = $1", {"found": None, "body": None}),
        "alert": ("run = $1", {"message": REDACTED}),
        "failure": ("run = $1", {"message": REDACTED}),
        "trust": (
            f"contains(concat({', '.join(_REASONS)}), $1)",
            dict.fromkeys(_REASONS, quoting),
        ),
        "stream": ("contains(reason, $1)", {"reason": quoting}),
        "span": ("run = $1 and alert is not null", {"reason": REDACTED}),
        "stray": ("run = $1 or run is null and contains(body, to_json($1)::varchar)", {"body": "", "reason": REDACTED}),
    }


def erase(ledger: Amendment, run: str) -> int:
    """Return how many entries changed. A second time, none does."""
    source, count = EntryLines(ledger), 0
    for table, (condition, columns) in _erased(run).items():
        numbers = [n for (n,) in ledger.rows(f'select n from entry."{table}" where {condition} order by n', [run])]
        before = source.digests(table, numbers)
        for rows in _erased_rows(ledger, table, numbers, columns):
            shape = msgspec.json.encode([{"n": "bigint", **dict.fromkeys(columns, "varchar")}]).decode()
            ledger.query(
                f"""update entry."{table}" old set {", ".join(f"{name} = new.{name}" for name in columns)}
                from (select unnest(from_json($1, '{shape}'), recursive := true)) new
                where old.n = new.n and old.n between $2 and $3""",
                [msgspec.json.encode(rows).decode(), rows[0]["n"], rows[-1]["n"]],
            )
        receipts = [
            ErasureEntry(run=run, target=n, original=before[n], digest=digest)
            for n, digest in source.digests(table, numbers).items()
            if digest != before[n]
        ]
        ledger.add(receipts)
        count += len(receipts)
    return count


def _erased_rows(
    ledger: Amendment, table: str, numbers: list[int], columns: dict[str, Any]
) -> Iterator[list[dict[str, Any]]]:
    for start in range(0, len(numbers), _ROWS_AT_ONCE):
        some = numbers[start : start + _ROWS_AT_ONCE]
        sql = f'select n, {", ".join(columns)} from entry."{table}" where n in ({", ".join(map(str, some))}) order by n'
        yield [
            row | {name: new(row[name]) if callable(new) else new for name, new in columns.items()}
            for row in ledger.records(sql)
        ]
