"""Signed notes, tree heads and proof files, as C2SP's signed-note, tlog-checkpoint and tlog-proof spell them."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_ED25519 = b"\x01"
_PROOF = "c2sp.org/tlog-proof@v1"
_SIGNATURES = r"(?:— [^\s+]+ [A-Za-z0-9+/]+=*\n)+"
_NOTE = re.compile(rf"(.*\n)\n({_SIGNATURES})", re.DOTALL)
_HEAD = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n")
_SIGNED_HEAD = re.compile(rf"{_HEAD.pattern}\n{_SIGNATURES}")


class BadNote(ValueError):
    """Its text completes a sentence that starts with what was read."""


class Key(NamedTuple):
    """A public key."""

    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"([^\s+]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})", text.strip())
        if found and str(key := cls(found[1], b64decode(found[2])[1:])) == found[0]:
            return key
        raise BadNote("is not an Ed25519 verifier key, which reads NAME+ID+KEY")

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{spell(_ED25519 + self.public)}"


class Signer(NamedTuple):
    name: str
    private: Ed25519PrivateKey

    @property
    def key(self) -> Key:
        return Key(self.name, self.private.public_key().public_bytes_raw())

    def sign(self, text: str) -> str:
        return f"{text}\n— {self.name} {spell(self.key.id + self.private.sign(text.encode()))}\n"


class Head(NamedTuple):
    origin: str
    size: int
    root: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        """From the text or the whole note. No signature is checked."""
        if (found := _HEAD.match(text)) is None:
            raise BadNote("is not a tree head")
        return cls(found[1], int(found[2]), b64decode(found[3]))

    def __str__(self) -> str:
        return f"{self.origin}\n{self.size}\n{spell(self.root)}\n"


def spell(data: bytes) -> str:
    return b64encode(data).decode()


def open_note(note: str, keys: Sequence[Key]) -> str:
    """Return the text. Unknown keys are skipped, a known one must have signed well, and one must be known."""
    if (found := _NOTE.fullmatch(note)) is None:
        raise BadNote("is not a signed note")
    known = {(key.name, key.id): key for key in keys}
    is_signed = False
    for line in found[2].splitlines():
        _, name, encoded = line.split(" ")
        try:
            signature = b64decode(encoded, validate=True)
            if key := known.get((name, signature[:4])):
                Ed25519PublicKey.from_public_bytes(key.public).verify(signature[4:], found[1].encode())
                is_signed = True
        except (InvalidSignature, ValueError):
            raise BadNote("has a signature that does not fit its text") from None
    if not is_signed:
        raise BadNote("is not signed by a trusted key")
    return found[1]


def heads_in(text: str) -> list[str]:
    """The signed heads of a file that they were appended to. Anything else in it is refused, lest one be skipped."""
    text = "".join(line.strip() + "\n" for line in text.splitlines())
    found = [match[0] for match in _SIGNED_HEAD.finditer(text)]
    if not found or _SIGNED_HEAD.sub("", text).strip():
        raise BadNote("holds something other than signed tree heads")
    return found


def proof_file(index: int, hashes: Sequence[bytes], head: str) -> str:
    return "".join(f"{line}\n" for line in (_PROOF, f"index {index}", *map(spell, hashes), "")) + head


def read_proof_file(text: str) -> tuple[int, list[bytes], str]:
    pattern = rf"{re.escape(_PROOF)}\nindex (0|[1-9][0-9]{{0,18}})\n((?:[A-Za-z0-9+/]{{43}}=\n)*)\n(.*)"
    if (found := re.fullmatch(pattern, text, re.DOTALL)) is None:
        raise BadNote("is not a proof")
    return int(found[1]), [b64decode(line) for line in found[2].split()], found[3]
