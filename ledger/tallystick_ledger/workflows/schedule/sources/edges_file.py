"""A file of edges between datasets: lines of `a -> b`, or CSV whose header says which column feeds which."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.workflows.schedule.sources.facts import Facts
from tallystick_ledger.workflows.schedule.sources.text import text_of

_ARROW = re.compile(r"-+>|→")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_MOST_TITLE_ROWS = 30
_COLUMNS = {
    "input": ("input", "source", "from", "upstream", "parent", "src"),
    "output": ("output", "target", "to", "downstream", "child", "dst", "destination", "dataset"),
    "job": ("job",),
}
_FORMS = "Write lines such as `orders -> report`, or CSV with the header `input,output`."


class _Edge(NamedTuple):
    line: int
    input: str
    output: str
    job: str = ""


def add_edges(path: Path, facts: Facts) -> None:
    text = text_of(path)
    edges = list(_table(path, text, *layout) if (layout := _header(text)) else _arrows(path, text))
    if not edges:
        raise LedgerError(f"{path} has no edges. {_FORMS}")
    named: dict[str, _Edge] = {}
    for edge in edges:
        dataset = facts.datasets[edge.output]
        dataset.inputs += [edge.input] if edge.input else []
        if edge.job:
            first = named.setdefault(edge.output, edge)
            if first.job != edge.job:
                raise LedgerError(
                    f"{path}, line {edge.line}: {edge.output} is built by {edge.job} here, and by {first.job} on line "
                    f"{first.line}. Name one; give the other an `outputs` in the overrides file."
                )
            dataset.job = edge.job


def _arrows(path: Path, text: str) -> Iterator[_Edge]:
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := _COMMENT.sub("", line).strip()):
            continue
        steps = [[_bare(name) for name in _split(step.strip().rstrip(";"))] for step in _ARROW.split(line)]
        if len(steps) < 2 or not all(step and all(step) for step in steps):
            raise LedgerError(f"{path}, line {number}: {line[:60]!r} is not an edge. {_FORMS}")
        for inputs, outputs in pairwise(steps):
            yield from (_Edge(number, source, target) for source in inputs for target in outputs)


def _split(names: str) -> list[str]:
    return next(csv.reader([names], skipinitialspace=True), [])


def _header(text: str) -> tuple[str, int, dict[str, int]] | None:
    """The separator, the records up to and with the header, and the place of each column."""
    for separator in ",;\t|":
        try:
            records = list(islice(_reader(text, separator), _MOST_TITLE_ROWS))
        except csv.Error:
            continue
        for count, record in enumerate(records, 1):
            cells = [re.sub(r"[ _](dataset|table|name)$", "", _bare(cell).lower()) for cell in record]
            places = {
                role: cells.index(word) for role, words in _COLUMNS.items() for word in words[::-1] if word in cells
            }
            if "input" in places and "output" in places and not _ARROW.search("".join(record)):
                return separator, count, places
    return None


def _table(path: Path, text: str, separator: str, skipped: int, places: dict[str, int]) -> Iterator[_Edge]:
    records = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        *_, header = islice(records, skipped)
        for record in records:
            cells = [_bare(cell) for cell in record]
            if not any(cells) or cells[0].startswith("#") or record == header:
                continue
            edge = _Edge(records.line_num, **{role: "".join(cells[at : at + 1]) for role, at in places.items()})
            if any(cells[len(header) :]) or not edge.output or not (edge.input or edge.job):
                raise LedgerError(
                    f"{path}, line {edge.line}: expected one input and one output, under the header's columns. "
                    "Give each edge a row of its own."
                )
            yield edge
    except csv.Error as error:
        raise LedgerError(f"{path}, line {records.line_num}: this is not CSV: {error}. Check its quotes.") from None


def _reader(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _bare(name: str) -> str:
    return name.strip().strip("\u200b\ufeff")
