"""A Faust agent that counts for itself: `BROKERS=… TOPIC=… python -m tallystick_examples.payments_agent worker`."""

import os
from typing import Any

import faust

import tallystick
from tallystick_examples.copy_payments import store

BROKERS, TOPIC = os.environ["BROKERS"], os.environ["TOPIC"]

audit = tallystick.stream(
    "copy_payments", reads=f"kafka:{TOPIC}", measures=["count", "sum(amount)"], key="id", brokers=BROKERS
)


class Commits(faust.Monitor):
    """Faust commits by itself, and tells its monitor."""

    def on_tp_commit(self, tp_offsets: Any) -> None:
        super().on_tp_commit(tp_offsets)
        audit.committed(tp_offsets)


async def forget_uncommitted(sender: Any, /, *revoked: Any, **_: Any) -> None:
    audit.revoked(*revoked)


async def copy(payments: Any) -> None:
    async for event in payments.events():
        audit.add(event, row=store(event.value))


app = faust.App(f"{TOPIC}-agent", broker=f"kafka://{BROKERS}", monitor=Commits(), web_enabled=False)
app.on_partitions_revoked.connect(forget_uncommitted)
app.agent(app.topic(TOPIC))(copy)

if __name__ == "__main__":
    app.main()
