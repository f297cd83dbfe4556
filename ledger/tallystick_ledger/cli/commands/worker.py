"""`tallystick worker`"""

import os
import sys
from pathlib import Path

import click

from tallystick_ledger.cli import options


def _default_state() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tallystick" / "worker"


@click.command()
@click.option("--kafka", required=True, metavar="HOST:PORT", help="A broker, or several with commas.")
@options.prefix
@click.option(
    "--partitions",
    type=click.IntRange(1, 256),
    help="How many workers can share each stage. It counts only when the topics are first made.  [default: 4]",
)
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="TALLYSTICK_STATE",
    show_envvar=True,
    default=_default_state,
    help="Where to keep a copy of the state, for quick restarts. Workers may share it.  "
    "[default: ~/.cache/tallystick/worker]",
)
@click.option("--port", type=click.IntRange(1, 65535), help="Serve /healthz, /readyz and /metrics on this port.")
@click.option("--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="The address for --port.")
@click.option(
    "--accept-loss", is_flag=True, help="Go on past events that Kafka deleted unread, and note it as a stray."
)
def command(
    kafka: str, prefix: str, partitions: int | None, state: Path, port: int | None, host: str, accept_loss: bool
) -> None:
    """Fold the events on Kafka into checks, alerts and seals. Start more to scale.

    It waits for its broker and creates the topics that are missing. SASL and TLS come from the TALLYSTICK_KAFKA_*
    variables in docs/reference/kafka.md. To query what it puts out, run `tallystick serve --kafka`.
    """
    from tallystick_stream.kafka.cluster import Cluster
    from tallystick_stream.kafka.topics import Refusal
    from tallystick_stream.worker import process

    status = 0
    try:
        process.run(Cluster(kafka, prefix, partitions), state, (host, port) if port else None, accept_loss=accept_loss)
    except (Refusal, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        status = 2
    sys.stderr.flush()
    os._exit(status)  # With the broker away, Faust's thread never ends.
