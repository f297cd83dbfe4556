"""A location that goes wherever a frame does. It is read anew each time that it is measured."""

import os
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

from tallystick.engines import engine_of_frame
from tallystick.engines.base import DeferredMeasure, Engine
from tallystick.errors import warn
from tallystick.measuring.groups import in_groups
from tallystick.measuring.keys import Key, covering, settled
from tallystick.measuring.names import Measure
from tallystick.measuring.reading import Reading, Results
from tallystick.measuring.row_sql import quoted
from tallystick.measuring.scan import Column, Scan
from tallystick.sources.files.options import Options
from tallystick.sources.locations import Location, location_of
from tallystick_schemas.extras import require

Say = Callable[[str], None]


class _Tables(Engine):
    def is_frame(self, value: Any) -> bool:
        return isinstance(value, Table)

    def scan(self, frame: "Table") -> Scan:
        """Of no rows, but in the table's types."""
        from tallystick.sources import measuring
        from tallystick.sources.base import Selection

        with ExitStack() as stack:
            (source,) = stack.enter_context(opened([frame]))
            scan = measuring.pulled(source, Selection(source.columns() or ["column1"], "1 = 0"))
            source.release()
            weakref.finalize(scan, stack.pop_all().close)
        scan.having = frame.having  # type: ignore[method-assign]
        return scan

    def take(self, frame: "Table", measures: Sequence[Measure], rides: Sequence[DeferredMeasure]) -> Results:
        return frame.results(measures)

    def concat(self, frames: Sequence[Any], **options: Any) -> NoReturn:
        raise TypeError("Tables cannot be stacked. Take a checkpoint of each, and name them all in `after`.")


@dataclass(frozen=True)
class Table:
    """Make one with `tallystick.table`."""

    location: Location
    where: str | None = None
    in_database: bool = False
    options: Options = field(default_factory=Options, repr=False)
    note: Say = field(default=warn, repr=False)

    _tally_engine: ClassVar[Engine] = _Tables()

    def results(self, measures: Sequence[Measure]) -> Results:
        with opened([self], self.note) as (source,):
            from tallystick.sources import measuring

            return measuring.results(source, measures, self.where, in_database=self.in_database)

    def measure(self, measures: Sequence[Measure], key: Key | None = None, by: Sequence[str] = ()) -> Reading:
        is_open = key is not None or any(measure.columns == ("*",) for measure in measures)
        scan = self._tally_engine.scan(self) if is_open else None
        return Reading.of(self.results(in_groups(settled(scan, covering(measures, key), key, insists=True), by)))

    def having(self, columns: Sequence[Column], hashes: Collection[int]) -> Any:
        """The rows with these keys, as a DuckDB relation."""
        import duckdb

        from tallystick.sources import measuring
        from tallystick.sources.base import Selection

        with opened([self], self.note) as (source,):
            scan = measuring.pulled(source, Selection(source.columns(), self.where))
            fields = {name: scan.field(None, name) for name in scan.fields(None)}
            by_data = {found.data: found for found in fields.values()}
            rows = scan.having([by_data[column.data] for column in columns], hashes)
            rows = rows.project(", ".join(f"c{place} AS {quoted(name)}" for place, name in enumerate(fields)))
            kept = duckdb.connect()
            kept.from_arrow(rows.__arrow_c_stream__()).create("found")
            return kept.table("found")


def table(location: str | os.PathLike[str], *, where: str | None = None, in_database: bool = False) -> Table:
    """A file, a folder, a Delta or Iceberg table, or a table in a database, such as postgresql://host/db#orders.

    where: a condition in the location's own SQL.
    in_database: take fingerprints there too, so that no row leaves.
    """
    return Table(location_of(location), where, in_database)


@contextmanager
def opened(sides: Sequence[Any], note: Say = warn, progress: Say = lambda text: None) -> Iterator[list[Any]]:
    """The sources of locations, tables or frames, in one workspace."""
    require("duckdb", extra="duckdb", purpose="A location")
    from tallystick.sources import opening, streams, workspace

    with workspace.opened(note, progress) as space, ExitStack() as stack:
        sources = []
        for given in sides:
            side = table(given) if isinstance(given, str | os.PathLike) else getattr(given, "_tally_data", given)
            if isinstance(side, Table):
                sources.append(opening.source_of(side.location, side.options, space))
            else:
                sources.append(streams.FrameSource(side, engine_of_frame(side).columns(side), space))
            stack.callback(sources[-1].release)
        yield sources
