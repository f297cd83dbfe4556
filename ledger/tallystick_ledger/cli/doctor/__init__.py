"""Checks of an installation, for `tallystick doctor`. None of them sends an event or makes a topic."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    """For anything but `ok`, the cause and the next step."""
