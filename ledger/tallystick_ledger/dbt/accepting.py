"""Turning what a check found into a target's baseline."""

import json
from pathlib import Path

from tallystick_ledger.dbt.checking import Checked
from tallystick_ledger.dbt.lawfile import Baseline, LawFile
from tallystick_ledger.dbt.laws.inquiry import diagnosis, learnt
from tallystick_ledger.dbt.project import Project


def was_partial(target_folder: Path, target: str) -> bool:
    """The last build of this target was from no rows or from a sample, which would teach the wrong laws."""
    try:
        given = json.loads((target_folder / "run_results.json").read_bytes())["args"]
    except (OSError, ValueError, KeyError):
        return False
    return bool(given.get("empty") or given.get("sample")) and given.get("target", target) == target


def baselines(project: Project, file: LawFile, found: list[Checked]) -> tuple[dict[str, Baseline], list[str]]:
    """The target's new baselines, and a line for each thing to review. Models that are gone are dropped."""
    names = set(project.labels.values())
    kept = {name: baseline for name, baseline in file.baselines(project.target).items() if name in names}
    lines = []
    for checked in found:
        if checked.status == "broken":
            lines.append(f"left as it was  {diagnosis(checked.name, checked.verdicts)}. Rebuild it, or waive that law.")
        elif checked.status == "unchecked" and checked.gap:
            lines.append(f"unchecked       {checked.name}: {checked.gap}")
        if checked.status != "broken" and checked.verdicts:
            holds, ignored = learnt(checked.verdicts, checked.policy)
            kept[checked.name] = Baseline(holds=holds, ignored=ignored)
            for verdict in checked.verdicts:
                if verdict.is_unequal and verdict.law.name in set(ignored) - checked.policy.ignored:
                    word = "no longer holds" if verdict.law.name in checked.policy.accepted else "does not hold"
                    lines.append(f"{word:15} {checked.name}, {verdict.reason}")
    return kept, lines
