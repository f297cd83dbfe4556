"""What a command that opens a ledger has to say while it works."""


class Progress:
    """Hears what a person waiting for a command would like to know. This one says nothing."""

    def say(self, text: str) -> None: ...

    def folded(self, count: int) -> None: ...
