"""What a right ledger says of a world. It reads entries as plain JSON, and imports nothing of the product."""

from collections import Counter, defaultdict
from hashlib import sha256


def complaints(world, weather, entries):
    kinds = defaultdict(list)
    for entry in entries:
        kinds[entry["entry"]].append(entry)
    yield from (f"a stray: {stray}" for stray in kinds["stray"])
    reads = {(read["run"], read["id"]): read["result"] for read in kinds["read"]}
    records = defaultdict(list)
    for entry in entries:
        if entry["entry"] in ("event", "seal") or entry.get("scope") == "run":
            records[entry["run"]].append(entry)
    if len(records[None]) != len(world.retractions):
        yield f"{len(world.retractions)} retractions were recorded as {len(records[None])}"
    for run in world.runs:
        yield from (f"{run.id}: {text}" for text in _of_run(run, weather, records[run.id], reads))
    yield from _of_alerts(world, weather, kinds["alert"])


def _of_run(run, weather, record, reads):
    if [entry["entry"] == "seal" for entry in record] != [False] * (len(record) - 1) + [True]:
        yield "its record does not end with its one seal"
        return
    bodies, seal = [weather.stamped(*event) for event in run.events], record[-1]
    if Counter(entry["body"] for entry in record if entry["entry"] == "event") != Counter(bodies):
        yield "its events do not each count once"
    complete = False if run.has_gap else True if run.counts_events and run.outcome != "lost" else None
    expected = (run.outcome, complete, _root(sorted(sha256(body.encode()).digest() for body in bodies)).hex())
    if (found := (seal["outcome"], seal["complete"], seal["root"])) != expected:
        yield f"it was sealed as {found}, not {expected}"
    checks = [entry for entry in record if entry["entry"] == "check"]
    if len(checks) != len({(check["id"], check["measure"]) for check in checks}):
        yield "a check was made twice"
    for point in run.points:
        results = {check["ok"] for check in checks if check["id"] == point.id}
        ok, read = False if False in results else True if results == {True} else None, reads.get((run.id, point.id))
        if ok != point.ok and not (run.has_gap and ok is None):
            yield f"{point.name} is {ok}, not {point.ok}"
        if read != point.read and not (run.has_gap and read is None):
            yield f"its read of {point.reads} is {read}, not {point.read}"
    oks = {point.ok for point in run.points}
    verdict = "unbalanced" if False in oks else "balanced" if True in oks else "unchecked"
    if seal["verdict"] != verdict and not (run.has_gap and seal["verdict"] == "unchecked"):
        yield f"its verdict is {seal['verdict']}, not {verdict}"
    if run.has_gap and seal["verdict"] == "balanced":
        yield "it is green over a gap"


def _root(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0]).digest()
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + _root(leaves[:half]) + _root(leaves[half:])).digest()


def _findings(run):
    """Each alert that the run bears on, whether it passed, and when. Only a full read can end a failure."""
    troubles = {
        "run_lost": run.outcome == "lost",
        "run_failed": run.outcome in ("failed", "aborted"),
        "run_incomplete": run.has_gap and run.outcome != "lost",
    }
    for rule, is_troubled in troubles.items():
        if is_troubled or not any(troubles.values()):
            yield (rule, run.job, None, None), not is_troubled, run.started
    for point in run.points:
        if point.ok is not None:
            yield ("mismatch", run.job, point.where, point.name), point.ok, run.started
        for rule, result in (("dataset_mismatch", "mismatched"), ("stale_read", "stale")):
            if point.read == result or (point.read == "matched" and point.is_full):
                yield (rule, *point.reads, point.name), point.read == "matched", point.at


def _of_alerts(world, weather, entries):
    """When damaged content counts as repaired is for tests/world to judge. Here it only must not end untouched.

    A read is made at some time between its run's start and its checkpoint, so either may have come first.
    """
    may_have_passed, passed, timed = defaultdict(float), defaultdict(float), []
    for run in world.runs:
        for key, ok, at in _findings(run):
            if ok:
                may_have_passed[key], passed[key] = max(may_have_passed[key], at), max(passed[key], run.started)
            else:
                timed.append((key, run, at))
    failures = [(key, run) for key, run, _ in timed]
    standing = {key for key, run, at in timed if _must_stand(world, key, run, is_passed=may_have_passed[key] > at)}
    may_stand = standing | {key for key, run, at in timed if run.wrote or passed[key] <= at}
    uncertain = {key for key, run in failures if run.has_gap and not key[0].startswith("run_")}
    states = {_key(entry): entry["state"] for entry in entries}
    firing = {key for key, state in states.items() if state == "firing"}
    yield from (f"a false alarm stands: {key}" for key in firing - may_stand)
    yield from (f"no alert stands for {key}" for key in standing - firing - uncertain)
    yield from (f"no alert was ever recorded for {key}" for key in {f[0] for f in failures} - states.keys() - uncertain)
    true = {(key, run.id) for key, run in failures}
    true |= {(("run_overdue", run.job, None, None), run.id) for run in world.runs if run.outcome == "lost"}
    # A reader whose writer is still holding its events back looks wrong until they come.
    may_overtake = not weather.is_prompt or (weather.stops_intake and weather.outage[1] > weather.outage[0])
    for entry in entries:
        is_excused = may_overtake and entry["rule"] in ("dataset_mismatch", "stale_read")
        if entry["state"] == "firing" and (_key(entry), entry["run"]) not in true and not is_excused:
            yield f"a false alarm fired: {entry['rule']} {entry['run']} {entry['message']}"


def _must_stand(world, key, run, *, is_passed):
    if run.wrote and run.outcome == "succeeded" and not run.has_gap:
        is_retracted = any(event["dataset"] == run.wrote[0] for _, event in world.retractions)
        if world.last_writers[run.wrote] is run and not is_retracted:
            return True
    return not is_passed and not (run.wrote and key[0] == "mismatch")


def _key(alert):
    subject = alert["dataset"] if alert["rule"] in ("dataset_mismatch", "stale_read") else alert["job"]
    return alert["rule"], subject, alert["partition"], alert["checkpoint"]
