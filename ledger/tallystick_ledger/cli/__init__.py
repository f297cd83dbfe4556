"""The `tallystick` command. Each module in `commands` is one command, loaded only when it is used."""

import gc
import os
import sys
from importlib import import_module

import click

from tallystick.errors import MeasureError
from tallystick_ledger.cli import commands
from tallystick_ledger.errors import LedgerError
from tallystick_schemas.extras import MissingPackage


def _load(name: str) -> click.Command:
    command: click.Command = import_module(f"{commands.__name__}.{name}").command
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for names in commands.GROUPS.values() for name in names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for title, names in commands.GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), _load(name).get_short_help_str(limit=200)) for name in names])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tallystick")
def tallystick() -> None:
    """A ledger of row counts and control totals that raises an alert when they stop balancing.

    New here? Try `tallystick demo`.
    """


def main() -> None:
    """Exit 1 and 3 are answers about the data, so every failure of ours must exit 2."""
    # Imports and batches make many objects and next to no cycles, so the default collections are wasted time.
    gc.set_threshold(100_000, 20, 20)
    try:
        status = tallystick.main(prog_name="tallystick", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = 2
    except click.Abort:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except (LedgerError, MeasureError, MissingPackage, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        status = 2
    except Exception:
        sys.excepthook(*sys.exc_info())
        status = 2
    gc.freeze()  # Or the interpreter would search every module for cycles as it exits.
    sys.exit(status or 0)
