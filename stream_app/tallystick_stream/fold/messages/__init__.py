"""What one stage hands the next. On Kafka these are stored, so add fields only at the end, with defaults."""

from collections.abc import Callable
from typing import Any

import msgspec

from tallystick_schemas import formats
from tallystick_stream.fold.messages.base import ServerAlive, Tick
from tallystick_stream.fold.messages.between_subjects import BetweenSubjects
from tallystick_stream.fold.messages.orders import Order, Prune, Redact, ToBothStages
from tallystick_stream.fold.messages.to_runs import Attachment, Beat, Died, RunEvent, StandaloneEvent
from tallystick_stream.fold.messages.to_subjects import Activity, Closed, Finding, ToDatasets

ToEveryShard = Tick | ServerAlive | Prune | Redact

ToRuns = Order | RunEvent | Beat | Died | StandaloneEvent | Attachment | Tick | ServerAlive

ToSubjects = ToDatasets | Finding | Activity | Closed | StandaloneEvent | Tick | ToBothStages | BetweenSubjects


class Addressed(msgspec.Struct, gc=False):
    """A message with the partition that it came to."""

    partition: int
    message: ToSubjects


encode = msgspec.msgpack.Encoder().encode


def _decoder(kinds: Any) -> Callable[[bytes, int], list[Any]]:
    """It takes a packed list of messages, and their format."""
    decoder = msgspec.msgpack.Decoder(list[kinds])

    def decode(packed: bytes, found: int) -> list[Any]:
        if found < formats.MESSAGE.current:
            packed = encode(
                [formats.MESSAGE.upgraded(old, found) for old in msgspec.msgpack.decode(packed, type=list[list[Any]])]
            )
        return decoder.decode(packed)

    return decode


decode_for_runs, decode_for_subjects = _decoder(ToRuns), _decoder(ToSubjects)
