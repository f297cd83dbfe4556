"""The entries and findings that come of a dataset's versions and reads."""

from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from tallystick_schemas import partitions, times
from tallystick_schemas.entries import AlertRule, CheckEntry, Entry, ReadEntry, VersionEntry, VersionState
from tallystick_schemas.figures import differences, sketches
from tallystick_schemas.figures.measures import Figures, negate
from tallystick_stream.fold import findings, records
from tallystick_stream.fold.messages import encode
from tallystick_stream.fold.messages.to_subjects import Finding, Read, Use
from tallystick_stream.fold.subjects.alerts import Alerts, read_in
from tallystick_stream.fold.subjects.reads import Judgement
from tallystick_stream.fold.subjects.versions import Reading, Version


def witness(read: Read) -> str:
    return f"{read.run}\0{read.id}"


def version_entry(version: Version, state: VersionState) -> VersionEntry:
    use, total = version.use, version.content.total
    written = negate(use.figures) if version.deletes else use.figures
    return VersionEntry(
        dataset=use.dataset,
        partition=use.partition or None,
        serial=version.serial,
        version=use.label,
        role="reads" if isinstance(use, Read) else use.change or ("appends" if use.appends else "writes"),
        state=state,
        run=use.run,
        job=use.job,
        id=use.id,
        measures=(None if total is None else total.measures) if version.counts else written.measures,
        written=written.measures,
        time=times.spell(use.at),
        received=times.spell(use.received),
    )


def publish_records(version: Version, state: VersionState, entries: list[Entry]) -> None:
    """The sketch of a version's content, and the records by which it differs from the content before it."""
    use, content, before = version.use, version.content, version.before
    stands = version.counts and state != "withdrawn"
    now = content.figures.sketch if content.figures and stands else None
    # Rows that nobody measured cancel out only if both sides lack the same ones.
    basis, earlier_basis = (None if side.known else side.epoch for side in (content, before))
    was = before.figures.sketch if before.figures and basis == earlier_basis else None
    digest = blake2b(encode((was, now, basis)), digest_size=8).digest()
    if use.figures.sketch is None or digest == version.compared:
        return
    version.compared = digest
    entries.append(
        records.entry(
            use.figures.sketch.measure,
            differences.between([was], [now]),
            scope="version",
            against="the version before",
            version=use.label,
            body=now and msgspec.json.encode(sketches.to_json(now)).decode(),
            basis=basis,
            **_about(use),
        )
    )


def publish_read(reading: Reading, judgement: Judgement, entries: list[Entry], alerts: Alerts) -> bool:
    """Return whether the judgement is new."""
    said = (judgement.result, judgement.version, judgement.against, judgement.comparisons)
    digest = blake2b(encode(said), digest_size=8).digest()
    if digest == reading.told:
        return False
    reading.told, reading.result = digest, judgement.result
    reading.judgement += 1
    named = judgement.expected and _name_records(reading, judgement, judgement.expected, entries)
    _write_entries(reading, judgement, entries)
    _tell_alerts(reading, judgement, alerts, named or "")
    return True


def _about(use: Use) -> dict[str, str | None]:
    who = {"run": use.run, "job": use.job, "id": use.id, "dataset": use.dataset, "partition": use.partition or None}
    return who | {"time": times.spell(use.at), "received": times.spell(use.received)}


def _name_records(reading: Reading, judgement: Judgement, expected: Figures, entries: list[Entry]) -> str:
    """Put out the records behind a failed fingerprint, and return the first few for the alert."""
    read = reading.read
    failed = [result for result in judgement.comparisons if result.ok is False]
    found = records.behind(failed, [expected], [read.figures], read.rule.renames)
    if found is None or read.figures.sketch is None:
        return ""
    entries.append(
        records.entry(
            read.figures.sketch.measure,
            found,
            scope="dataset",
            frame=read.frame,
            checkpoint=read.checkpoint,
            against=judgement.against,
            judgement=reading.judgement,
            **_about(read),
        )
    )
    return records.sentence(found)


def _write_entries(reading: Reading, judgement: Judgement, entries: list[Entry]) -> None:
    """The checks come first, so whoever has the read's entry has them too."""
    read = reading.read
    received, partition = times.spell(read.received), read.partition or None
    entries.extend(
        CheckEntry(
            scope="dataset",
            run=read.run,
            job=read.job,
            id=read.id,
            frame=read.frame,
            checkpoint=read.checkpoint,
            dataset=read.dataset,
            partition=partition,
            against=judgement.against,
            measure=result.measure,
            expected=result.expected,
            actual=result.actual,
            difference=result.difference,
            ok=result.ok,
            reason=result.reason,
            tolerance=result.tolerance,
            group=partitions.joined(read.group, result.group) or None,
            received=received,
            judgement=reading.judgement,
        )
        for result in judgement.comparisons
    )
    entries.append(
        ReadEntry(
            run=read.run,
            job=read.job,
            id=read.id,
            checkpoint=read.checkpoint,
            dataset=read.dataset,
            partition=partition,
            version=read.label if judgement.result == "opening" else judgement.version,
            result=judgement.result,
            judgement=reading.judgement,
            time=times.spell(read.at),
            received=received,
        )
    )


def _tell_alerts(reading: Reading, judgement: Judgement, alerts: Alerts, named: str) -> None:
    read, before = reading.read, reading.failure
    where = (read.dataset, read.partition or None, read.frame, read.checkpoint, read.at, read.received)
    reading.failure = None
    if judgement.result in ("mismatched", "stale"):
        rule: AlertRule = "stale_read" if judgement.result == "stale" else "dataset_mismatch"
        failed = [result for result in judgement.comparisons if result.ok is False]
        message = findings.describe(failed, f"{read.checkpoint} of {read.job}", f"in {judgement.against}")
        if judgement.result == "stale":
            message += f"; it equals the older version {judgement.version or 'of the whole'}"
        about = (witness(read), read.run, read.job, read.dataset, message + named, findings.amount(failed))
        reading.failure = Finding("failed", rule, *where, *about, read_in(read, findings.differed(read, failed)))
        alerts.hear(reading.failure)
    if before is not None and (reading.failure is None or reading.failure.rule != before.rule):
        alerts.hear(replace(before, result="withdrawn"))
