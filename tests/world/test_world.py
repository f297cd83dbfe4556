"""Trust against truth. `make world SEED=74 SEEDS=1` prints the events of one seed."""

import pytest
from msgspec.structs import replace

from tallystick_stream.fold import trust
from tallystick_stream.fold.runs import naming, tracing
from tallystick_stream.fold.subjects import contents, takers
from tallystick_stream.fold.subjects.builds import Build
from tallystick_stream.fold.subjects.failures import Failure
from tallystick_stream.fold.subjects.verdicts import Verdicts
from tests.world.campaign import Campaign


def without(**fields):
    return lambda real: lambda found: real(replace(found, **fields))


def gives(value):
    return lambda real: lambda *arguments, **options: value


def only_the_last_version(real):
    return lambda *arguments, **options: contents.Parts(real(*arguments, **options).versions[:1], False)


def only_its_own_write(real):
    return lambda version, found: (cause for cause in real(version, found) if not cause.dataset)


def as_if_it_succeeded(real):
    def trust_of(version):
        return real(
            replace(version, use=replace(version.use, outcome=None)) if version.outcome == "failed" else version
        )

    return trust_of


CLAUSES = {
    "a failed check breaks": (trust.Trust, "verdict", without(broken=None)),
    "taint follows a read": (trust.Trust, "verdict", without(tainted=None)),
    "an open run is pending": (trust.Trust, "verdict", without(waits_for=())),
    "a write must be compared": (trust.Trust, "verdict", without(unchecked=None)),
    "accepted is not sound": (trust.Trust, "verdict", without(accepted=None)),
    "accepting passes": (Verdicts, "accept_content", gives(True)),
    "a read's own check counts": (Build, "checked", gives(None)),
    "a declaration counts": (Build, "breach", gives(None)),
    "half a load is not a load": (contents, "trust_of", as_if_it_succeeded),
    "a read disputes": (Verdicts, "dispute", gives(None)),
    "a later read ends a dispute": (Verdicts, "agree", gives(None)),
    "earlier appends count": (contents, "parts", only_the_last_version),
    "a retracted input taints": (contents, "as_read", lambda real: contents.trust_of),
    "a joined input counts": (tracing, "_running", lambda real: lambda graph, aside, first: real(graph, [], first)),
    "a named input counts": (naming, "tell_inputs", gives([])),
    "figures rule a version out": (takers, "is_ruled_out", gives(False)),
    "damage holds its alert": (Failure, "hold", gives(None)),
    "compacting repairs nothing": (contents, "reaching", only_its_own_write),
}


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 300), marks=pytest.mark.integration)], ids=str)
def test_the_ledger_agrees_with_what_really_happened(seeds):
    campaign = Campaign(seeds).run()
    assert campaign.disagreements == {}
    assert {word for trial in campaign.trials for word in trial.fold.trust.values()} >= {"sound", "accepted"}
    assert sum(len(trial.world.faults) for trial in campaign.trials) > len(seeds)


@pytest.mark.integration
@pytest.mark.parametrize("clause", CLAUSES)
def test_the_world_notices_when_a_clause_is_broken(clause, monkeypatch):
    owner, name, spoil = CLAUSES[clause]
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    most_faulty = range(4, 300, 5)
    assert any(Campaign(most_faulty[n : n + 10]).run(until_caught=True).disagreements for n in range(0, 60, 10))
