"""A run: one attempt at a job, from its start to its one end."""

import os
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NoReturn, Self, TypeVar, Unpack, get_args

import msgspec

from tallystick import code as own_code
from tallystick import staleness, wire
from tallystick.engines import engine_of, engine_of_frame, reading_of
from tallystick.errors import MeasureError, warn
from tallystick.measuring.catalog import known
from tallystick.measuring.groups import By, columns_in
from tallystick.measuring.keys import Keyed, covering, key_of, settled
from tallystick.measuring.reading import Reading, ask
from tallystick.recording import exits
from tallystick.recording.checkpoints import (
    Checkpoint,
    CheckpointLog,
    OnMismatch,
    declared_renames,
    measure_what_it_names,
)
from tallystick.recording.counter import Counter
from tallystick.recording.emitter import CLOSE_SECONDS, Emitter, Listener
from tallystick.recording.exits import Outcome
from tallystick.recording.steps import Step, grouping, listed
from tallystick.settings import resolve_url
from tallystick.staleness import Staleness
from tallystick.tracking.chunks import Chunks
from tallystick.tracking.history import History
from tallystick.tracking.tracked import Tracked, untrack
from tallystick.wire import Partition, Seconds

F = TypeVar("F")
Url = str | os.PathLike[str] | None

_LONGEST_BEAT_SECONDS = 15.0


class Run:
    """Make one with `tallystick.run`. It can be used from any thread, and from a forked child."""

    def __init__(self, id: str, job: str | None, emitter: Emitter, on_mismatch: OnMismatch) -> None:
        if on_mismatch not in get_args(OnMismatch):
            raise ValueError(f"on_mismatch must be 'alert', 'warn' or 'raise', not {on_mismatch!r}")
        self.id = id
        self.job = job
        self.partition: str | None = None
        self._work: dict[str, Any] | None = None
        self._is_skipped = False
        self._emitter = emitter
        self._book = CheckpointLog(emitter, on_mismatch, sees_whole_run=emitter.owns_run)

    @property
    def checkpoints(self) -> tuple[Checkpoint, ...]:
        """All that this process has taken, in order."""
        return tuple(self._book.checkpoints)

    def track(
        self,
        frame: F,
        name: str = "main",
        measures: str | Iterable[str] = ("count",),
        *,
        key: Keyed = None,
        by: By = None,
        partition_by: By = None,
    ) -> Tracked[F]:
        """Wrap a frame, so that it and the frames made from it can take checkpoints. Nothing is measured yet.

        key: the columns that tell records apart. With it, the ledger can name the records that differ.
        by: columns. Each checkpoint is taken and judged for each group of rows too.
        partition_by: the same, where the groups are the partitions that the frame's checkpoints read and write.
        """
        plain = untrack(frame)
        named = key_of(key)
        wanted, scan = covering(known(measures), named), engine_of_frame(plain).scan(plain)
        # A mistyped column fails here, and is never taken for a dropped one.
        ask(scan, settled(scan, wanted, named, insists=True))
        grouped, partitioned = columns_in(by), columns_in(partition_by)
        for column in (*grouped, *partitioned):
            scan.column(column)
        history = History(self._book, wire.name("name", name), wanted, key=named, by=grouped, partition_by=partitioned)
        return Tracked(plain, history)

    def checkpoint(
        self,
        name: str,
        data: Any = None,
        /,
        measures: str | Iterable[str] | Mapping[str, object] | None = None,
        *,
        frame: Any = "main",
        eager: bool = False,
        key: Keyed = None,
        groups: Mapping[Any, Mapping[str, object]] | None = None,
        **step: Unpack[Step],
    ) -> Checkpoint:
        """Measure a plain frame or an iterable of chunks, or with `measures={…}`, send figures from elsewhere.

        frame: a name for this line of checkpoints. Each one follows the frame's last, unless it says otherwise.
        eager: allow a lazy frame a scan of its own.
        key: the columns that tell records apart. With it, the ledger can name the records that differ.
        groups: with figures from elsewhere and `by`, the figures of each group, by its key.
        """
        if not isinstance(frame, str) and data is None:
            data, frame = frame, "main"
        if isinstance(measures, Mapping) != (data is None):
            raise TypeError('Give a frame and measures=["count", …], or no frame and measures={"count": 10, …}.')
        if key is not None and (data is None or isinstance(data, Tracked)):
            raise TypeError("key needs a plain frame to sketch. For a tracked frame, give the key to run.track.")
        by = grouping(step)
        if (groups is not None) != (data is None and bool(by)):
            raise TypeError('With figures from elsewhere, by goes with groups={"EUR": {"count": 7}, …}, and only then.')
        if isinstance(measures, Mapping):
            reading = Reading.given(measures)
            reading = reading if groups is None else reading.with_groups(by, groups)
        elif _is_chunked(untrack(data)):
            with self.chunks(name, measures or ("count",), frame=frame, key=key, **step) as chunks:
                for chunk in untrack(data):
                    chunks.add(chunk)
            return chunks.checkpoint
        elif _is_lazy(data) and not eager:
            _refuse_lazy(name)
        elif isinstance(data, Tracked):
            return data.with_measures(measures or ()).checkpoint(name, eager=eager, **step).checkpoints[-1]
        else:
            reading = reading_of(data, measures or ("count",), key, by)
        return send_reading(self, name, frame, reading, step)

    def chunks(
        self,
        name: str,
        measures: str | Iterable[str] = ("count",),
        *,
        frame: str = "main",
        key: Keyed = None,
        **step: Unpack[Step],
    ) -> Chunks:
        """One checkpoint that adds up the chunks given to its `add`. Use it in a `with` block."""
        named = key_of(key)
        wanted = covering(known(measures), named)
        checkpoint = self._book.draft(name, frame, step)
        renames = declared_renames(checkpoint, step.get("renames"), grouping(step))
        self._book.enter(checkpoint, (m.name for m in wanted), renames, grouping(step))
        return Chunks(checkpoint, wanted, named)

    def info(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Record facts about the run. For each key the last value wins."""
        self._emitter.emit("info", {"values": wire.as_json({**(values or {}), **more})})

    def lineage(
        self, inputs: str | Iterable[str] = (), outputs: str | Iterable[str] = (), *, sql: str | None = None
    ) -> None:
        """Name datasets that the run read or wrote without measuring them."""
        sides = {"inputs": inputs, "outputs": outputs}
        datasets = {side: [wire.name(side, dataset) for dataset in listed(given)] for side, given in sides.items()}
        self._emitter.emit("lineage", wire.given(**datasets, sql=sql and wire.text(sql)))

    def staleness(self) -> Staleness:
        """Why this job and partition must run, and which records that is about. It is false if the work is current."""
        if self._work is None:
            raise TypeError("Only the process that started a run can ask whether its work is current.")
        return staleness.ask(self._emitter.target, self._work)

    def skip_if_current(self) -> bool:
        """If nothing has changed since the last good run, end this one as skipped and return True."""
        if self.checkpoints:
            raise TypeError("Call skip_if_current() before the first checkpoint.")
        if found := self.staleness():
            return False
        if caveat := found.caveat():
            warn(f"{self.job} is skipped as current, but {caveat}")
        end_as_skipped(self)
        return True

    def end(self, outcome: Outcome = "succeeded", error: str | BaseException | None = None) -> bool:
        """End the run, and say whether the ledger has all its events. Only the first call sends anything.

        In a process that did not start the run, this only delivers the events that the process has added.
        """
        if outcome not in get_args(Outcome):
            raise ValueError(f"outcome must be 'succeeded', 'failed' or 'aborted', not {outcome!r}")
        with exits.uninterrupted:
            try:
                self._send_end(outcome, exits.outcome_of(error)[1] if isinstance(error, BaseException) else error)
            finally:
                delivered = self._close(time.monotonic())
        return delivered

    def __enter__(self) -> Self:
        exits.exit_status.stop_for(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(*exits.outcome_of(error))

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.job}>"

    def __reduce__(self) -> Any:
        raise TypeError(
            "A run cannot be pickled. Pass run.id to the other process, and call tallystick.join(id) there."
        )

    def _send_end(self, outcome: Outcome, error: str | None) -> None:
        if self._emitter.is_over:
            return
        try:
            if not self._emitter.is_forked:
                self._book.close(succeeded=outcome == "succeeded")
        finally:
            if self._emitter.owns_run:
                error = error and wire.text(str(error))
                self._emitter.emit("end", wire.given(outcome=outcome, error=error, skipped=self._is_skipped or None))

    def _close(self, since: float) -> bool:
        exits.forget(self)
        return self._emitter.close(since + CLOSE_SECONDS)

    def _after_fork_in_child(self) -> None:
        self._emitter.after_fork_in_child()


def run(
    job: str,
    *,
    url: Url = None,
    partition: Partition | None = None,
    parent: Run | str | None = None,
    code: str | None = None,
    params: Mapping[str, Any] | None = None,
    overdue_after: Seconds = 60,
    lost_after: Seconds = 3600,
    on_mismatch: OnMismatch = "alert",
    listeners: Listener | Iterable[Listener] = (),
    id: str | None = None,
) -> Run:
    """Start a run of `job`. Use it in a `with` block, which ends it with the right outcome.

    url: the ledger. Default: TALLYSTICK_URL, else ~/.tallystick.
    parent, partition: default TALLYSTICK_RUN and TALLYSTICK_PARTITION, which `tallystick exec` sets.
    code: any text that changes with the code. Default: TALLYSTICK_CODE, else a digest of the job's source files.
    overdue_after, lost_after: seconds of silence. A thread sends heartbeats for as long as the process lives.
    on_mismatch: the ledger always alerts; "warn" also logs, and "raise" also raises Mismatch at the checkpoint.
    listeners: functions that are called with each event, as a dict, in order. The `end` is the last.
    """
    parent = parent.id if isinstance(parent, Run) else parent or os.environ.get("TALLYSTICK_RUN") or None
    partition = os.environ.get("TALLYSTICK_PARTITION") or None if partition is None else partition
    code = os.environ.get("TALLYSTICK_CODE") or own_code.of_caller() if code is None else code
    start = wire.given(
        parent=parent and wire.name("parent", parent),
        partition=None if partition is None else wire.label("partition", partition),
        code=None if code is None else wire.text(str(code)),
        params=None if params is None else wire.as_json(dict(params)),
        overdue_after=wire.seconds("overdue_after", overdue_after),
        lost_after=wire.seconds("lost_after", lost_after),
    )
    id, job = str(uuid.uuid4()) if id is None else wire.name("id", id), wire.name("job", job)
    emitter = Emitter(id, job, resolve_url(url), _functions(listeners), owns_run=True)
    started = Run(id, job, emitter, on_mismatch)
    started.partition = start.get("partition")
    started._work = wire.given(
        job=job, partition=started.partition, code=start.get("code"), params=start.get("params", {})
    )
    with exits.uninterrupted:
        exits.watch(started)
        emitter.emit("start", start)
    emitter.start_heartbeats(min(start["overdue_after"] / 4, start["lost_after"] / 4, _LONGEST_BEAT_SECONDS))
    return started


def join(
    run: str | None = None,
    *,
    url: Url = None,
    job: str | None = None,
    on_mismatch: OnMismatch = "alert",
    listeners: Listener | Iterable[Listener] = (),
) -> Run:
    """Add checkpoints to a run that another process started and will end. Default: TALLYSTICK_RUN."""
    inherited = os.environ.get("TALLYSTICK_RUN")
    if not (run := run or inherited):
        raise ValueError("There is no run to join. Pass its id, or set TALLYSTICK_RUN, as `tallystick exec` does.")
    run, job = wire.name("run", run), job and wire.name("job", job)
    emitter = Emitter(run, job, resolve_url(url), _functions(listeners), owns_run=False)
    with suppress(OSError, ValueError, LookupError):
        shared_run, shared_job, shared_emitter, path = msgspec.json.decode(os.environ["TALLYSTICK_JOIN"])
        if shared_run == run:
            emitter.adopt(shared_job, shared_emitter, Counter.attach(path))
    joined = Run(run, job, emitter, on_mismatch)
    exits.watch(joined)
    return joined


def send_reading(run: Run, name: str, frame: str, reading: Reading, step: Step) -> Checkpoint:
    checkpoint = run._book.draft(name, frame, step)
    renames = declared_renames(checkpoint, step.get("renames"), reading.by)
    run._book.enter(checkpoint, reading.values, renames, reading.by)
    measure_what_it_names(checkpoint)
    run._book.settle(checkpoint, reading)
    return checkpoint


def send_span(run: Run, fields: wire.Event) -> None:
    """A span follows no other checkpoint, so the run need not remember it."""
    run._emitter.emit("checkpoint", fields)


def end_as_skipped(run: Run) -> None:
    run._is_skipped = True
    run.end()


def environment_for(run: Run, counter_path: str | None) -> dict[str, str]:
    """What a program needs in order to join the run. With a counter, the run's end accounts for its events too."""
    variables = {"TALLYSTICK_RUN": run.id, "TALLYSTICK_PARTITION": run.partition or ""}
    with suppress(OSError):
        if counter_path:
            with run._emitter.lock:
                run._emitter.counter.share(counter_path)
            variables["TALLYSTICK_JOIN"] = msgspec.json.encode(
                [run.id, run.job, run._emitter.name, counter_path]
            ).decode()
    return variables


def _functions(listeners: Listener | Iterable[Listener]) -> list[Listener]:
    found = listed(listeners)
    if not all(map(callable, found)):
        raise TypeError("listeners must be functions of one event, such as [events.append]")
    return found


def _is_lazy(data: object) -> bool:
    frame = untrack(data)
    return engine_of_frame(frame).is_lazy(frame)


def _is_chunked(data: object) -> bool:
    engine = engine_of(data)
    is_frame = engine is not None and engine.can_measure(data)
    return not is_frame and isinstance(data, Iterable) and not isinstance(data, str | bytes | Mapping)


def _refuse_lazy(name: str) -> NoReturn:
    raise MeasureError(
        f"Checkpoint {name!r} would cost this lazy frame a scan of its own. Pass eager=True to allow that, or use "
        "run.track(frame).checkpoint(…), which rides on the job's own action."
    )
