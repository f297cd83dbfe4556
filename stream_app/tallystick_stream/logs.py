"""One JSON object a line on standard error. A message that repeats is counted, not printed."""

import json
import logging
import time
from datetime import UTC, datetime

_QUIET_SECONDS = 30
_REMEMBERED = 1_000
_STANDARD = {*vars(logging.makeLogRecord({})), "message"}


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


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def quiet_clients() -> None:
    """With the broker away they log thousands of lines. What matters reaches us as an exception."""
    for name in ("aiokafka", "kafka"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    handler.addFilter(Sparing())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("tallystick_stream").setLevel(logging.INFO)
    for name in ("faust", "mode", "tallystick_stream.worker.faust_app"):  # Faust logs under its subclasses' module.
        logging.getLogger(name).setLevel(logging.ERROR)
    quiet_clients()
