"""Derived laws, kept between commands. An entry is found by a hash of all that went into it, our code included."""

import os
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import msgspec

from tallystick_ledger.dbt import laws
from tallystick_ledger.dbt.laws.derive import derive
from tallystick_ledger.dbt.laws.law import Derived, Model
from tallystick_ledger.store.files import write_atomically


def file_of(project_root: str, target: str) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home / "tallystick" / "dbt" / sha256(f"{project_root}\0{target}".encode()).hexdigest()[:16]


def derived(models: dict[str, Model], file: Path) -> dict[str, Derived]:
    """A cache that cannot be read or written costs only time."""
    sources = [path.read_bytes() for path in sorted(Path(laws.__file__).parent.glob("*.py"))]
    code = sha256(b"".join([version("sqlglot").encode(), *sources])).digest()
    kept: dict[str, tuple[bytes, Derived]] = {}
    with suppress(OSError, msgspec.DecodeError):
        kept = msgspec.msgpack.decode(file.read_bytes(), type=dict[str, tuple[bytes, Derived]])
    keys = {name: sha256(code + msgspec.msgpack.encode(model)).digest() for name, model in models.items()}
    fresh = {
        name: (key, derive(models[name])) for name, key in keys.items() if name not in kept or kept[name][0] != key
    }
    kept |= fresh
    if fresh:
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, msgspec.msgpack.encode(kept), 0o600)
    return {name: kept[name][1] for name in models}
