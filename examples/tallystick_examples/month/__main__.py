import os
import subprocess
import sys
from pathlib import Path

from tallystick_examples.month.story import TALLYSTICK, Month


def main(folder: Path, days: int) -> None:
    os.environ["TALLYSTICK_URL"] = str(folder / "ledger")
    month = Month(folder, days)
    month.land()
    month.build_all()
    month.disturb()
    for arguments in (["plan"], ["plan", "--run", "--overrides", str(month.overrides())]):
        print(f"\n$ tallystick {' '.join(arguments[:2])}", flush=True)
        subprocess.run([*TALLYSTICK, *arguments], check=True)
    repaired = month.warehouse()
    month.build_all()
    if month.warehouse() != repaired:
        sys.exit("The result differs from a full rebuild.")
    print(f"\nThe result equals a full rebuild, which takes {days + 2} runs.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if sys.argv[2:] else 30)
