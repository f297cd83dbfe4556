import shutil
import subprocess
import sys

import pytest

from tests.support.parts import ROOT

# The disk is mounted for this one process and its children, which needs no privilege.
_ON_A_SMALL_DISK = [
    "unshare",
    "--map-root-user",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs -o size=160m none "$0" && exec "$@"',
]


@pytest.mark.integration
@pytest.mark.parametrize("holder", ["commands", "server"])
def test_a_full_disk_refuses_events_and_all_goes_on_once_there_is_room(tmp_path, holder):
    (disk := tmp_path / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.run([*_ON_A_SMALL_DISK, disk, "true"], check=False).returncode:
        pytest.skip("This machine gives a process no mounts of its own.")
    scenario = [sys.executable, "-m", "tests.faults.full_disk", disk, tmp_path, holder]
    done = subprocess.run([*_ON_A_SMALL_DISK, disk, *scenario], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
