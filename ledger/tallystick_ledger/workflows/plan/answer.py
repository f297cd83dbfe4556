"""How the SDK, which never opens a ledger folder itself, asks whether its work is current: JSON in, and JSON out."""

import json
import sys

import msgspec

from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.workflows.plan import planner
from tallystick_ledger.workflows.plan.model import WHOLE, Unit


def main(folder: str) -> None:
    asked = json.load(sys.stdin.buffer)
    unit = Unit(asked["job"], asked.get("partition") or WHOLE)
    try:
        with connection.connect(folder) as ledger:
            found = planner.staleness(ledger, unit, asked.get("code"), asked.get("params"))
    except (LedgerError, OSError) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(msgspec.json.encode(found))


if __name__ == "__main__":
    main(sys.argv[1])
