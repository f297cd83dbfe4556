"""What a misspelt name may have meant."""

from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to add to an error, with a space before it, or nothing if no name is near."""
    from difflib import get_close_matches  # Every command loads this module, and few make a mistake.

    spellings = {one.lower(): one for one in known}
    near = get_close_matches(name.lower(), spellings, n=1)
    return f" Did you mean {spellings[near[0]]!r}?" if near else ""
