"""Jobs that go on sending while things break around them."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from confluent_kafka import KafkaException

from tests.stream.kafka.runs import rest, start, whole
from tests.support.kafka import wait_for


@contextmanager
def repeating(*actions, every):
    """Each action in a thread of its own. Leaving waits for them, and raises what they raised."""
    stop = threading.Event()

    def repeat(action):
        while not stop.wait(every):
            action()

    with ThreadPoolExecutor(len(actions)) as pool:
        running = [pool.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            stop.set()
    for thread in running:
        thread.result()


def over_http(stack):
    """Sends the same events again until they are acknowledged, as a producer should."""
    return lambda events: wait_for(lambda: stack.post(events)[0] == 202, "the server to take events", seconds=240)


def over_kafka(stack):
    producer = stack.producer()
    return lambda events: stack.produce(events, producer=producer)


class Jobs:
    """Each call starts some runs and finishes older ones, so that there is always open state to lose."""

    def __init__(self, name, send, runs_a_round):
        self._names = (f"{name}-{n}" for n in itertools.count())
        self._send, self._runs_a_round, self._open = send, runs_a_round, []
        self.losses = {}

    def __call__(self):
        new = list(itertools.islice(self._names, self._runs_a_round))
        self._send([start(run) for run in new])
        self._open += new
        self.finish(keep=20 * self._runs_a_round)

    def finish(self, keep=0):
        cut = max(len(self._open) - keep, 0)
        ending, self._open = self._open[:cut], self._open[cut:]
        self.losses |= {run: int(run.endswith("13")) for run in ending}
        if ending:
            self._send([event for run in ending for event in rest(run, self.losses[run])])


class Aborter:
    """A foreign producer whose every transaction is aborted."""

    def __init__(self, stack):
        self._stack, self._producer, self.aborted = stack, None, 0

    def __call__(self):
        try:
            if self._producer is None:
                self._producer = self._stack.producer(**{"transactional.id": self._stack.topic("aborter")})
                self._producer.init_transactions(30)
            self._producer.begin_transaction()
            self._stack.produce(whole(f"aborted-{self.aborted}"), producer=self._producer)
            self._producer.abort_transaction(30)
            self.aborted += 1
        except (KafkaException, AssertionError):
            self._producer = None
