"""Commands that work as pasted: every word is quoted, and the ledger is named."""

import shlex


def command(address: str, name: str, /, *arguments: str, **options: str | bool | None) -> str:
    """An option that is None or False is left out."""
    words = [] if any(argument.startswith("-") and argument != "-" for argument in arguments) else list(arguments)
    after = [] if words or not arguments else ["--", *arguments]
    for option, value in (options | {"url": address}).items():
        flag = "--" + option.replace("_", "-")
        words += [flag] if value is True else [flag, value] if value else []
    return " ".join(["tallystick", name, *map(_quoted, words + after)])


def _quoted(word: str) -> str:
    """A terminal would act on a control character, so it is spelled as an escape."""
    if word.replace("\n", "").isprintable():
        return shlex.quote(word)
    escaped = (chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}" for byte in word.encode())
    return f"$'{''.join(escaped)}'"
