"""The text of a file, as editors and spreadsheets save it."""

import io
from pathlib import Path

from tallystick_ledger.errors import LedgerError
from tallystick_schemas.text import decode


def text_of(path: Path) -> str:
    try:
        return io.StringIO(decode(path.read_bytes()), newline=None).read().rstrip("\x1a")
    except OSError as error:
        raise LedgerError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise LedgerError(f"{path} cannot be read as text. Save the file as UTF-8.") from None
