"""One JSON object a line on standard error. A message that repeats is counted, not printed."""

import logging
import time
from datetime import UTC, datetime
from typing import Any

from pythonjsonlogger.json import JsonFormatter

_QUIET_SECONDS = 30
_REMEMBERED = 1_000


class Sparing(logging.Filter):
    """Lets each warning through once in a while, with the number of `repeats` since the last time."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[tuple[str, str], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        key, now = (record.name, str(record.msg)), time.monotonic()
        due, repeats = self._seen.get(key, (now, 0))
        if now < due:
            self._seen[key] = due, repeats + 1
            return False
        if len(self._seen) >= _REMEMBERED:
            self._seen.clear()
        self._seen[key] = now + _QUIET_SECONDS, 0
        if repeats:
            record.repeats = repeats
        return True


class JsonLines(JsonFormatter):
    def add_fields(self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]) -> None:
        created = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        log_data.update(time=created, level=record.levelname.lower(), logger=record.name)
        super().add_fields(log_data, record, message_dict)


def quiet_clients() -> None:
    """With the broker away they log thousands of lines. What matters reaches us as an exception."""
    for name in ("aiokafka", "kafka"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(rename_fields={"exc_info": "traceback"}))
    handler.addFilter(Sparing())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("tallystick_stream").setLevel(logging.INFO)
    for name in ("faust", "mode", "tallystick_stream.worker.faust_app"):  # Faust logs under its subclasses' module.
        logging.getLogger(name).setLevel(logging.ERROR)
    quiet_clients()
