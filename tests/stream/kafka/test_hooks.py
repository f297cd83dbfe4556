"""The private parts of Faust and aiokafka that the worker relies on. A failure here says that a release moved one."""

import asyncio
import inspect
import threading
from importlib.metadata import version

import faust
import pytest
from aiokafka import AIOKafkaProducer, codec, conn
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder
from faust.transport.drivers import aiokafka as driver
from kafka.errors import KafkaTimeoutError

from tallystick_stream.kafka import client_patches
from tallystick_stream.kafka.admin import Admin
from tallystick_stream.kafka.reader import Fetched
from tallystick_stream.kafka.records import REJECTED
from tallystick_stream.worker import faust_app
from tests.support.kafka import free_port

CODECS = {"gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def test_the_versions_are_those_that_the_fault_runs_were_made_with():
    assert (version("faust-streaming"), version("aiokafka")) == ("0.15.3", "0.14.0")


@pytest.mark.parametrize(
    ("ours", "theirs", "methods"),
    [
        (faust_app._GroupThread, driver.AIOKafkaConsumerThread, "_create_worker_consumer"),
        (faust_app._Consumer, driver.Consumer, "_new_consumer_thread _getmany _to_message highwater perform_seek"),
        (faust_app._Consumer, driver.Consumer, "verify_event_path"),
        (faust_app._Listener, driver.ConsumerRebalanceListener, "on_partitions_assigned"),
        (faust_app.SpanApp, faust.App, "_new_transport _create_directories"),
    ],
)
def test_each_override_still_overrides(ours, theirs, methods):
    for name in methods.split():
        assert [*inspect.signature(vars(ours)[name]).parameters] == [
            *inspect.signature(getattr(theirs, name)).parameters
        ]


def test_what_we_set_or_call_is_still_there():
    async def stopped():
        producer = AIOKafkaProducer()
        await producer.stop()
        return producer._closed, producer._sender.sender_task

    assert asyncio.run(stopped()) == (True, None)
    assert callable(GroupCoordinator.check_errors)
    assert "await authenticator.step(auth_bytes)" in inspect.getsource(conn.AIOKafkaConnection)
    assert "BACKOFF_OVERRIDE" in inspect.getsource(sender.AddPartitionsToTxnHandler)
    assert "self.client.coordinator_lookup" in inspect.getsource(sender.Sender._find_coordinator)
    assert "self._read_offset" in inspect.getsource(driver.Consumer._drain_messages)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_admin_client_that_cannot_connect_leaves_no_thread():
    before = set(threading.enumerate())
    with pytest.raises(KafkaTimeoutError):
        Admin({"bootstrap_servers": [f"127.0.0.1:{free_port()}"]})
    assert set(threading.enumerate()) <= before


def unpacked(name, value):
    client_patches.install()
    batch = BatchBuilder(2**30, CODECS[name])
    client_patches.fill(batch, [(None, value, ())], 0)
    assert batch.record_count() == 1
    (span,) = Fetched(0, 1, [], bytes(batch._build())).spans()
    assert span.end == 1
    return span.records


@pytest.mark.parametrize("name", CODECS)
def test_a_batch_is_unpacked_only_up_to_the_limit(name, monkeypatch):
    monkeypatch.setattr(client_patches, "UNPACKED_BYTES", 100_000)
    assert [record.value for record in unpacked(name, b"x" * 90_000)] == [b"x" * 90_000]
    (refused,) = unpacked(name, b"x" * 110_000)
    assert b"smaller batches" in dict(refused.headers)[REJECTED]


def test_snappy_without_java_framing_is_read_too():
    assert (
        client_patches.CODECS["snappy_decode"](codec.snappy_encode(b"x" * 999, xerial_compatible=False)) == b"x" * 999
    )
