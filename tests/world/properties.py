"""What must hold after every step. Each rule compares what the ledger says with what really happened.

`trust` maps a dataset and partition to its trust, and `alerts` lists the open ones.
"""

PASSING = ("sound", "accepted")


def complaints(world, trust, alerts):
    if world.is_faultless and alerts:
        yield f"a false alarm: {alerts[0]['message']}"
    for place, partition in world.partitions.items():
        word = trust.get(place)
        if word in PASSING:
            yield from _of_passed(partition, word)
        elif deserves_to_pass(partition):
            yield f"right content is stopped: {partition} is {word}"
        if word == "broken" and not any(_is_about(alert, partition) for alert in alerts):
            yield f"broken content has no open alert: {partition}"
        # A lost event shows only at the seal, and a recalled input stops the content whatever else is wrong with it.
        has_gap = any(batch.run.has_gap for batch in partition.stored)
        is_recalled = any(batch.is_retracted for batch in partition.content.sources)
        for fault in () if has_gap or is_recalled else partition.content.fresh:
            if _needs_an_alert(fault) and not any(_is_of(alert, fault) for alert in alerts):
                yield f"damage has no open alert: {partition} holds a {fault.kind} by {fault.job}"


def _of_passed(partition, word):
    content = partition.content
    if not content.is_wrong:
        return
    faults = [fault for fault in content.all_faults if fault.is_measured or fault in content.fresh]
    if standing := [fault for fault in faults if not fault.is_accepted]:
        causes = sorted(f"a {fault.kind} by {fault.job}" for fault in standing)
        yield f"wrong content passes: {partition} is {word}, after {', '.join(causes)}"
    elif word == "sound" and any(fault.is_measured for fault in faults):
        yield f"wrong content passes: {partition} is sound, though it was only accepted"


def deserves_to_pass(partition):
    """It is right, fully checked, built by runs that succeeded, and no event suggests otherwise."""
    content = partition.content
    if not partition.stored or partition.contradicted or content.all_faults or not content.is_checked:
        return False
    if any(batch.run.has_gap and not batch.run.is_long_over for batch in partition.writes):
        return False
    behind = content.sources | content.lookalikes
    return all(batch.is_blameless for batch in (*behind, *partition.in_question()))


def _needs_an_alert(fault):
    """A dead run is noticed only later, and it then shows as broken content."""
    return fault.is_measured and not fault.is_accepted and fault.kind != "crash"


def _is_of(alert, fault):
    return alert["dataset"] == fault.dataset if fault.dataset else alert["job"] == fault.job


def _is_about(alert, partition):
    """It names the dataset, a job that wrote it, or a dataset that such a job read."""
    writers = {batch.run for batch in partition.writes}
    read = {dataset for run in writers for dataset in run.inputs}
    return alert["job"] in {partition.dataset, *(run.job for run in writers)} or alert["dataset"] in {
        partition.dataset,
        *read,
    }


def could_be_meant(alert, fault):
    """Whether accepting the alert's failures may be taken to accept this fault, which was made before."""
    return alert["job"] == fault.job or alert["dataset"] in {fault.dataset, fault.job} - {None}
