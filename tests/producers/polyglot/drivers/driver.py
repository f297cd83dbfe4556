"""The Python stage of the pipeline: driver.py stage JOB SOURCE TARGET FAULT"""

import sys
from decimal import Decimal

import pyarrow as pa

import tallystick

MEASURES = ["count", "sum(amount)", "sum(weight)", "crc32(name)"]


def table(lines):
    names, amounts, weights = zip(*(line.split(",") for line in lines), strict=True)
    return pa.table({"name": names, "amount": list(map(Decimal, amounts)), "weight": list(map(float, weights))})


_, _, job, source, target, fault = sys.argv
with tallystick.run(job) as run:
    lines = sys.stdin.readlines()
    kept = lines if fault == "none" else [lines[0], *lines[2:]]
    sys.stdout.writelines(kept)
    read = run.checkpoint("read", table(lines), measures=MEASURES, reads=source)
    run.checkpoint(
        "written", table(kept if fault == "inside" else lines), measures=MEASURES, after=[read], writes=target
    )
