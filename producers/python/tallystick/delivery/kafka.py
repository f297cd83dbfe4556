"""Events to Kafka, keyed by run so that they keep their order."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from tallystick.delivery.transports import Undelivered
from tallystick.settings import topic_prefix
from tallystick_schemas import extras, kafka_pieces, kafka_settings, limits

_WAIT_MS = 3_000
_DELIVERY_MS = 15_000
_CONFIRM_SECONDS = _DELIVERY_MS / 1000 + 1


class _Keyed(msgspec.Struct):
    run: str = ""


_keyed = msgspec.json.Decoder(_Keyed).decode


def _key(event: bytes) -> bytes:
    """Anything that is not a native event of a run shares one key, so that it keeps its order too."""
    try:
        return _keyed(event).run.encode()
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return b""


class KafkaTransport:
    def __init__(self, address: str) -> None:
        self._address = address
        self._topic = f"{topic_prefix()}.events"
        self._producer: Any = None
        self._is_limited = False
        """The topic has refused a record for its size."""

    def deliver(self, events: Sequence[bytes]) -> None:
        try:
            self._producer = self._producer or self._connect()
            # `flush` returns normally after failed sends. Only each send's own result tells.
            for send in [self._send(event) for event in events]:
                send.get(_CONFIRM_SECONDS)
        except Exception as error:
            self.close()
            if type(error).__name__ != "MessageSizeTooLargeError" or self._is_limited:
                raise Undelivered(str(error) or type(error).__name__) from error
            self._is_limited = True
            self.deliver(events)

    def _send(self, event: bytes) -> Any:
        send, key = self._producer.send, _key(event)
        if not self._is_limited or len(event) <= kafka_pieces.PIECE_BYTES:
            return send(self._topic, event, key)
        *earlier, last = kafka_pieces.cut(event)
        sent = [send(self._topic, piece, key, [kafka_pieces.header()]).get(_CONFIRM_SECONDS) for piece in earlier]
        return send(self._topic, last, key, [kafka_pieces.header(piece.offset for piece in sent)])

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with suppress(Exception):
                producer.close(timeout=0)

    def _connect(self) -> Any:
        kafka = extras.require("kafka", extra="kafka", purpose="A kafka:// URL")
        return kafka.KafkaProducer(
            bootstrap_servers=kafka_settings.servers(self._address),
            client_id="tallystick-python",
            # An event leaves the outbox once it is confirmed, so every replica in sync must have it.
            acks="all",
            enable_idempotence=True,
            bootstrap_timeout_ms=_WAIT_MS,
            max_block_ms=_WAIT_MS,
            request_timeout_ms=_DELIVERY_MS // 2,
            delivery_timeout_ms=_DELIVERY_MS,
            max_request_size=limits.MESSAGE_BYTES + limits.MIB,
            **kafka_settings.client_options(),
        )
