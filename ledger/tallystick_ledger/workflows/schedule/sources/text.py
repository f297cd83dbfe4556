"""The text of a file, as editors and spreadsheets save it."""

import codecs
from pathlib import Path

from tallystick_ledger.errors import LedgerError


def text_of(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise LedgerError(f"{path} cannot be read: {error.strerror}.") from None
    is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_wide else "utf-8")
        fault = text.count("\n", 0, text.index("\0")) if "\0" in text else None
    except UnicodeDecodeError as error:
        fault = raw.count(b"\n", 0, error.start)
    if fault is not None:
        raise LedgerError(f"{path}, line {fault + 1}: this is not UTF-8. Save the file as UTF-8.")
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
