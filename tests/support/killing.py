"""Running a command that gets SIGKILL as it enters one function."""

import os
import pkgutil
import signal
import subprocess
import sys

from tests.support.parts import ROOT


def killed_at(step, *arguments):
    """`step` is within `tallystick_ledger`."""
    ran = subprocess.run([sys.executable, "-m", __name__, step, *map(str, arguments)], cwd=ROOT, capture_output=True)
    assert ran.returncode == -signal.SIGKILL, ran.stderr


if __name__ == "__main__":
    from tallystick_ledger.cli import main

    owner, _, name = f"tallystick_ledger.{sys.argv.pop(1)}".rpartition(".")
    setattr(pkgutil.resolve_name(owner), name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    main()
