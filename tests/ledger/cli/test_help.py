import pkgutil
import re

from click.testing import CliRunner

from tallystick_ledger.cli import commands, tallystick


def test_help_lists_every_command_once_under_what_a_person_is_doing():
    text = CliRunner().invoke(tallystick, ["--help"]).output
    assert re.findall(r"^(\w+):$", text, re.MULTILINE) == ["Options", "Record", "Look", "Act", "Prove", "Operate"]
    listed = re.findall(r"^  ([a-z-]+)  ", text[text.index("Record:") :], re.MULTILINE)
    assert sorted(listed) == sorted(module.name for module in pkgutil.iter_modules(commands.__path__))
    assert "..." not in text[text.index("Record:") :]
