"""From any name to one that an engine accepts, without two becoming one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256

_HASH_CHARACTERS = 8


def digest(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:_HASH_CHARACTERS]


@dataclass(frozen=True)
class Rule:
    forbidden: re.Pattern[str]
    """Each match becomes an underscore."""
    longest: int
    reserved: frozenset[str] = frozenset()

    def ids(self, names: Iterable[str]) -> dict[str, str]:
        """A name that is fit already stays. Another is cleaned, and takes a hash only if it would then collide."""
        cleaned = {name: self._cleaned(name) for name in names}
        claims = Counter(cleaned.values())
        found = {
            name: text if self._fits(text) and (claims[text] == 1 or text == name) else self.id(name)
            for name, text in cleaned.items()
        }
        # Somebody may have named a job exactly as another comes out with its hash.
        while clashes := {text for text, count in Counter(found.values()).items() if count > 1}:
            found |= {name: self._hashed(text, name + text) for name, text in found.items() if text in clashes}
        return found

    def id(self, name: str) -> str:
        """An id that depends on this name alone, for what is addressed from outside."""
        text = self._cleaned(name)
        return name if text == name and self._fits(text) else self._hashed(text, name)

    def _cleaned(self, name: str) -> str:
        if not self.forbidden.search(name):
            return name
        unaccented = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
        return self.forbidden.sub("_", unaccented)

    def _fits(self, text: str) -> bool:
        return bool(text.strip("_.-")) and len(text) <= self.longest and text not in self.reserved

    def _hashed(self, text: str, seed: str) -> str:
        return f"{text[: self.longest - _HASH_CHARACTERS - 1].rstrip('_') or 'x'}_{digest(seed)}"
