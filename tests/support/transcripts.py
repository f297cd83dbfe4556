"""The `console` blocks of a page, as commands to run and the output that the page promises."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.pages import page
from tests.support.parts import TALLYSTICK

_BLOCK = re.compile(r"^```console\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A command runs to the end of its line, of its here-document, or of a quotation that spans lines.
_COMMAND = re.compile(r"""^\$ ([^\n]*<<'END'\n.*?^END|(?:[^"'\n]|"[^"]*"|'[^']*')*)\n""", re.DOTALL | re.MULTILINE)


def steps(path):
    for block in _BLOCK.findall(path.read_text()):
        _, *parts = _COMMAND.split(block)
        yield from zip(parts[::2], parts[1::2], strict=True)


def run(command, folder):
    path = f"{Path(TALLYSTICK).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TALLYSTICK_URL": str(folder / "ledger")}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "check": False}
    return subprocess.run(["bash", "-c", command], cwd=folder, env=environment, **options).stdout


def follow(name, folder):
    """Run every command of a page of the manual, and hold its output to the page."""
    found = list(steps(page(name)))
    assert found
    for command, promised in found:
        output = run(command, folder)
        assert is_as_promised(output, promised), f"{command}\n{output}"


def is_as_promised(output, promised):
    """An ellipsis stands for anything within a line."""
    return re.fullmatch(".*".join(map(re.escape, promised.split("…"))), output) is not None
