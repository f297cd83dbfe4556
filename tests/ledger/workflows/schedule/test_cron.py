"""A generated schedule fires when the ledger expects it to, by each engine's own reading, or it is refused."""

import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.workflows import cron
from tallystick_schemas import times
from tallystick_schemas.cron import due_after
from tests.support import environments
from tests.support.schedules import generate, shop

START, TICKS = 1_767_225_630, 40
FIELDS = (
    "0 7 59 */20 */7 */90 5/25 10-40/15 3-3 0,30",
    "* 0 4 23 */5 */24 9-17 4/6 6-6 0-23",
    "* * * 1 29 31 L 1,15 1,L */2 */1 */40 10-20 2/10 5-5 1-31 LW",
    "* * * 2 jan-mar */5 6/3 7-7 DEC",
    "* * * 0 7 MON mon-fri 1-5 5-7 0-7 */2 1/2 3-3 5L 0L 1#2 7#1 1#1,5#3 1#5 1,5L SAT,SUN",
)


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("*/15 9-17 * * 1-5", "*/15 9-17 * * 1-5"),
        ("@daily", "0 0 * * *"),
        ("0 0 * * 5L", "0 0 * * L5"),
        ("0 0 1-31 * MON", "0 0 * * *"),
        ("0 0 */1 * MON", "0 0 * * 1"),
        ("0 6-6 1 * 5-7", "0 6 1 * 0,5,6"),
    ],
)
def test_a_schedule_is_spelt_as_croniter_reads_it(given, written):
    assert cron.for_croniter(cron.clock(given)) == written


@pytest.mark.parametrize("engine", ["airflow", "dagster"])
@pytest.mark.parametrize("given", ["0 0 */2 * MON", "0 0 1 * */2", "0 0 LW * *", "0 0 * * 1,5L", "0 0 1 * 1#2"])
def test_days_that_an_engine_cannot_express_are_refused(engine, given, tmp_path):
    with pytest.raises(LedgerError, match=r"cannot run on the days of .* of: customers"):
        generate(engine, shop(), tmp_path, schedule=given)
    assert list(tmp_path.iterdir()) == []


def expected(clock):
    moment = START * times.SECOND
    return [(moment := due_after(*clock, moment)) // times.SECOND for _ in range(TICKS)]


@pytest.mark.integration
@pytest.mark.parametrize("engine", ["airflow", "dagster"])
def test_an_engine_fires_at_the_declared_times(engine, tmp_path):
    dice, written = random.Random(1), {}
    for _ in range(600):
        text = " ".join(dice.choice(field.split()) for field in FIELDS)
        with suppress(ValueError):
            clock = cron.clock(text, dice.choice(["UTC", "Asia/Kolkata"]))
            written[clock] = cron.for_croniter(clock)
    assert len(written) > 300
    (path := tmp_path / "ticks.json").write_text(
        json.dumps([[text, clock.zone, START, TICKS] for clock, text in written.items()])
    )
    programs = environments.programs(getattr(environments, engine.upper()))
    probe, variables = (
        Path(__file__).with_name("probes") / "ticks.py",
        environments.variables(programs, AIRFLOW_HOME=tmp_path),
    )
    environments.output_of(programs / "python", probe, engine, path, env=variables)
    found = dict(zip(written, json.loads(path.read_text()), strict=True))
    assert [(clock.cron, written[clock]) for clock, ticks in found.items() if ticks != expected(clock)] == []
