"""Commands that work as pasted: every word is quoted, and the ledger is named."""

from tallystick_ledger.formatting import shell_line


def command(address: str, name: str, /, *arguments: str, **options: str | bool | None) -> str:
    """An option that is None or False is left out."""
    words = [] if any(argument.startswith("-") and argument != "-" for argument in arguments) else list(arguments)
    after = [] if words or not arguments else ["--", *arguments]
    for option, value in (options | {"url": address}).items():
        flag = "--" + option.replace("_", "-")
        words += [flag] if value is True else [flag, value] if value else []
    return shell_line(["tallystick", name, *words, *after])
