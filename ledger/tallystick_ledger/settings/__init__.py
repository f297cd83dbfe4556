"""Reading a YAML or TOML file into a pydantic model, with errors that name the file and the line."""

from tallystick_ledger.settings.document import Document
from tallystick_ledger.settings.document import SettingsError
from tallystick_ledger.settings.document import load
from tallystick_ledger.settings.document import read
from tallystick_ledger.settings.values import FromEnvironment
from tallystick_ledger.settings.values import Names
from tallystick_ledger.settings.values import Seconds
from tallystick_ledger.settings.values import Strict

__all__ = ["Document", "FromEnvironment", "Names", "Seconds", "SettingsError", "Strict", "load", "read"]
