"""Many trials in step, so that one query or plan of the real ledger serves them all."""

import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from tests.world.ledger import Ledger
from tests.world.trial import Disagreement, Trial

_LATER_SHIFTS = 2
_MOST_PLANS = 5


class Campaign:
    """`disagreements` gives the first complaint of each seed. The gate is asked in one of every `gated` trials."""

    def __init__(self, seeds, gated=10):
        self.trials, self._gated = [Trial(seed) for seed in seeds], gated
        self.disagreements = {}

    def run(self, *, until_caught=False):
        with tempfile.TemporaryDirectory() as folder, closing(Ledger(Path(folder))) as ledger:
            self._each(lambda trial: trial.play(trial.world.first_shift()))
            for _ in range(_LATER_SHIFTS):
                if until_caught and self.disagreements:
                    return self
                self._look(ledger)
                self._each(lambda trial: trial.step_in(ledger))
                self._each(lambda trial: trial.play(trial.world.later_shift()))
            if not (until_caught and self.disagreements):
                self._repair(ledger)
                self._each(Trial.judge_the_repair)
        return self

    def _each(self, action):
        for trial in self.trials:
            if (seed := trial.world.seed) not in self.disagreements:
                try:
                    action(trial)
                except Disagreement as complaint:
                    self.disagreements[seed] = str(complaint)
                except Exception as error:
                    error.add_note(f"Replay it with: make world SEED={seed} SEEDS=1")
                    raise

    def _look(self, ledger):
        """Judge by the views, and not only by the entries behind them."""
        ledger.store([trial.fold for trial in self.trials])
        datasets = _by_world(ledger.query("select dataset, partition, trust from datasets").records(), "dataset")
        alerts = _by_world(ledger.json("alerts", "--limit", "99000"), "job")

        def judge(trial):
            prefix = trial.world.prefix
            trial.judge({(row["dataset"], row["partition"]): row["trust"] for row in datasets[prefix]}, alerts[prefix])
            if trial.world.seed // 5 % self._gated == 0:
                trial.ask_the_gate(ledger)

        self._each(judge)

    def _repair(self, ledger):
        for plans in range(_MOST_PLANS + 1):
            self._look(ledger)
            plan = _by_world(ledger.json("plan"), "job")
            busy = {t: plan[t.world.prefix] for t in self.trials if t.world.seed not in self.disagreements}
            if not any(busy.values()):
                return
            for trial, items in busy.items():
                if items and plans == _MOST_PLANS:
                    self.disagreements[trial.world.seed] = f"the plan never ends: {items[0]}"
            self._each(lambda trial, busy=busy: trial.obey(busy[trial]))


def _by_world(rows, column):
    found = defaultdict(list)
    for row in rows:
        found[row[column].partition(".")[0] + "."].append(row)
    return found
