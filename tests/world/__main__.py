"""Run many worlds, or tell the story of one: python -m tests.world FIRST COUNT"""

import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.world.campaign import Campaign

_IN_ONE_LEDGER = 250


def tally(seeds):
    began, campaign = time.process_time(), Campaign(seeds).run()
    counts = Counter(pipelines=len(seeds))
    for trial in campaign.trials:
        counts.update(runs=len(trial.world.runs), faults=len(trial.world.faults), steps=trial.steps)
    counts["CPU seconds"] = round(time.process_time() - began)
    return counts, campaign.disagreements


def tell(seed):
    campaign = Campaign([seed]).run()
    for second, event in campaign.trials[0].sent:
        print(f"{second:8.2f} {event.decode()}")
    return campaign.disagreements


def run_all(seeds):
    total, disagreements = Counter(), {}
    with ProcessPoolExecutor(int(os.environ.get("PROCESSES") or os.cpu_count())) as pool:
        for counts, found in pool.map(
            tally, [seeds[n : n + _IN_ONE_LEDGER] for n in range(0, len(seeds), _IN_ONE_LEDGER)]
        ):
            total, disagreements = total + counts, disagreements | found
            print(
                *(f"{count:,} {name}," for name, count in total.items()),
                len(disagreements),
                "disagreements",
                flush=True,
            )
    return disagreements


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    disagreements = tell(first) if count == 1 else run_all(range(first, first + count))
    for seed, complaint in disagreements.items():
        print(f"SEED={seed}: {complaint}")
    sys.exit(bool(disagreements))
