"""Retired jobs in a plan. One that was renamed answers, under its new name, for the content that it last wrote."""

from tallystick_ledger.queries import jobs
from tallystick_ledger.store.ledger import Ledger
from tallystick_ledger.workflows.plan.model import WHOLE, Item, Unit

_STILL_THEIRS = """
    select job, partition from derived.contents
    where job in $1 and dataset in (select dataset from lineage where job in $1 and direction = 'output')
"""


class Succession:
    def __init__(self, ledger: Ledger) -> None:
        retired = jobs.retired(ledger)
        self._names = {job: jobs.current_name(job, retired) for job in retired}
        renamed = [job for job, name in self._names.items() if name is not None]
        written = ledger.rows(_STILL_THEIRS, [renamed]) if renamed else []
        self._standing = {Unit(job, name) for job, partition in written for name in (partition or WHOLE, WHOLE)}

    def is_gone(self, job: str) -> bool:
        return self.is_over(Unit(job, WHOLE))

    def is_over(self, unit: Unit) -> bool:
        return unit.job in self._names and unit not in self._standing

    def under_todays_names(self, items: list[Item]) -> list[Item]:
        found: dict[Unit, Item] = {}
        for item in items:
            if not self.is_over(item.unit):
                unit = item.unit._replace(job=self._names.get(item.unit.job) or item.unit.job)
                found.setdefault(unit, item._replace(unit=unit))
        return list(found.values())
