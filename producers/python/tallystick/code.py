"""A run's `code` when nobody names it: a digest of the source files that the job is made of."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from types import FrameType

ARGUMENTS = "tallystick.arguments"
"""The parameter in which `exec` keeps a digest of its command line."""

_SOURCES = re.compile(r"\.(py|sh|bash|sql|hql|r|rb|pl|[mc]?js|ts|jar|java|scala|go|ipynb|awk)", re.IGNORECASE)
_MOST_FILES = 500
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|[^\n#;]+)", re.MULTILINE)
_HOME = os.path.dirname(__file__) + os.sep  # noqa: PTH120
_STANDARD = os.path.dirname(os.__file__) + os.sep  # noqa: PTH120


def of_caller() -> str | None:
    """The file that starts the run, the job's own files that led there, and the modules beside them that they use."""
    frame: FrameType | None = sys._getframe()
    files: list[str] = []
    while frame is not None:
        name = frame.f_code.co_filename
        if not name.startswith((_HOME, _STANDARD, "<")) and not (files and _is_installed(name)):
            files.append(name)
        frame = frame.f_back
    return _of_python(tuple(dict.fromkeys(files)))


@lru_cache(maxsize=256)
def _of_python(files: tuple[str, ...]) -> str | None:
    """Kept, as an edit does not change a process that is running."""
    digest = _digest(Path(name) for name in files if name.endswith(".py"))
    return digest and f"python:{digest}"


def _is_installed(name: str) -> bool:
    return "-packages" + os.sep in name or not name.endswith(".py")


def of_command(arguments: Sequence[str], partition: str | None) -> tuple[str, dict[str, str]]:
    """The code and the parameters of a program. Files of data that it names are part of neither."""
    line = "\0".join(arguments)
    values = [pair.rpartition("=")[2] for pair in partition.split("/")] if partition else []
    for text in sorted({partition or "", *values, *(re.sub(r"\W", "", value) for value in values)}, key=len)[::-1]:
        line = re.sub(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", "\1", line) if text else line
    spelt = sha256(os.fsencode(line)).hexdigest()[:16]
    return f"command:{_digest(_scripts(arguments)) or spelt}", {ARGUMENTS: spelt}


def _scripts(arguments: Sequence[str]) -> Iterator[Path]:
    words = list(arguments)
    for argument in arguments:
        with suppress(ValueError):
            words += shlex.split(argument) if " " in argument else ()
    for place, word in enumerate(words):
        path = Path(word.rpartition("=")[2] if word.startswith("-") else word)
        if place and words[place - 1] == "-m":
            yield from _modules(Path(), word + ".__main__")
        elif _SOURCES.fullmatch(path.suffix) or (os.sep in word and _is_own_program(path, is_first=not place)):
            yield path


def _is_own_program(path: Path, *, is_first: bool) -> bool:
    """An interpreter is not the job's code, wherever it is installed."""
    with suppress(OSError, ValueError):
        if path.is_file() and os.access(path, os.X_OK) and path.parent.name != "bin":
            with path.open("rb") as file:
                return is_first or file.read(2) == b"#!"
    return False


def _digest(paths: Iterable[Path]) -> str | None:
    """Of the contents alone, so that it is the same in any folder and on any machine."""
    digests: dict[Path, bytes] = {}
    waiting = list(paths)
    for path in waiting:
        with suppress(OSError, ValueError, RuntimeError):
            if (path := path.resolve()) not in digests and len(digests) < _MOST_FILES and path.is_file():
                content = path.read_bytes()
                digests[path] = sha256(content).digest()
                waiting += _imported(path, content) if path.suffix == ".py" else ()
    return sha256(b"".join(sorted(digests.values()))).hexdigest()[:16] if digests else None


def _imported(path: Path, source: bytes) -> Iterator[Path]:
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    is_installed = root.name.endswith("-packages")
    for origin, names in _IMPORT.findall(source):
        for name in re.findall(r"(?:^|[,(])\s*([\w.*]+)", names.decode(errors="replace")):
            module = f"{origin.decode()}{'' if origin.endswith(b'.') else '.'}{name}" if origin else name
            if dots := len(module) - len(module.lstrip(".")):
                yield from _modules(path.parents[min(dots, len(path.parents)) - 1], module[dots:])
            elif not is_installed or module.partition(".")[0] == path.relative_to(root).parts[0]:
                yield from _modules(root, module)


def _modules(folder: Path, dotted: str) -> Iterator[Path]:
    """Every file that importing it could run. Those that do not exist are dropped later."""
    for part in filter(None, dotted.split(".")):
        yield folder / f"{part}.py"
        folder = folder / part
        if not folder.is_dir():
            return
        yield folder / "__init__.py"
