"""Reading a YAML or TOML file into a pydantic model, with errors that name the file and the line."""

from tallystick_ledger.settings.document import Document, SettingsError, load, read
from tallystick_ledger.settings.values import FromEnvironment, Names, Seconds, Strict

__all__ = ["Document", "FromEnvironment", "Names", "Seconds", "SettingsError", "Strict", "load", "read"]
