"""`tallystick completion`"""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and options in a shell.

    \b
    bash, zsh:  eval "$(tallystick completion bash)"
    fish:       tallystick completion fish | source
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "tallystick", "_TALLYSTICK_COMPLETE").source())
