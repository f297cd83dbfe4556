"""YAML, with the plain values of JSON only: `no`, `02:30`, `007` and `2026-01-01` are text, as their writer meant."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import yaml

from tallystick_ledger.settings.values import Place, fraction

_MAX_VALUES = 500_000
_MAX_CHARACTERS = 32_000_000
_MAX_DEPTH = 64
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(?:0|[1-9](?:_?[0-9]){0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")


class BadYaml(Exception):
    def __init__(self, mark: Any, reason: str) -> None:
        super().__init__(f"line {mark.line + 1}: {reason}")


class _Loader(yaml.SafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise BadYaml(node.start_mark, f"the tag {node.tag} is not known. Put a value that starts with ! in quotes")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _plain(node.value)
        if isinstance(node, yaml.SequenceNode):
            return self.construct_sequence(node)
        self.flatten_mapping(node)  # type: ignore[arg-type]
        return {key.value: self.construct_object(value) for key, value in node.value}


def parse(text: str) -> tuple[Any, Callable[[Place], int]]:
    """The data, and a function that gives the line of a place in it."""
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None, lambda place: 1
        _refuse_if_large(root)
        return loader.construct_object(root), partial(_line_of, root)
    except yaml.MarkedYAMLError as error:
        began = error.context_mark
        context = f", {error.context} from line {began.line + 1}" if began and error.context else ""
        hint = " Put a value that starts with * in quotes." if "alias" in f"{error.context}{error.problem}" else ""
        raise BadYaml(error.problem_mark, f"this is not YAML: {error.problem}{context}.{hint}") from None
    except yaml.reader.ReaderError as error:
        mark = yaml.Mark("", 0, text.count("\n", 0, error.position), 0, None, 0)
        raise BadYaml(mark, "remove the control character here") from None


def _refuse_if_large(root: yaml.Node) -> None:
    """An alias counts each time that it is used, since it is then copied."""
    characters = 0
    for values, node in enumerate(_expanded(root, 0)):
        characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if values > _MAX_VALUES or characters > _MAX_CHARACTERS:
            limit = f"{_MAX_VALUES:,} values and {_MAX_CHARACTERS:,} characters"
            raise BadYaml(node.start_mark, f"with its aliases written out, this file is over the limit of {limit}")


def _expanded(node: yaml.Node, depth: int) -> Iterator[yaml.Node]:
    if depth > _MAX_DEPTH:
        raise BadYaml(node.start_mark, f"this is too deep: the limit is {_MAX_DEPTH}. Does an alias refer to itself?")
    yield node
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _expanded(item, depth + 1)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise BadYaml(key.start_mark, "a key must be text. Put it in quotes")
            if key.value in lines and key.value != "<<":
                raise BadYaml(key.start_mark, f"{key.value!r} is already given on line {lines[key.value]}")
            lines[key.value] = key.start_mark.line + 1
            yield key
            yield from _expanded(value, depth + 1)


def _plain(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if (number := _NUMBER.fullmatch(text)) is None:
        return text
    return fraction(text) if any(number.groups()) else int(text)


def _line_of(node: yaml.Node, place: Place) -> int:
    named = node
    for step in place:
        if isinstance(node, yaml.SequenceNode):
            named = node = node.value[int(step)]
        else:
            named, node = next(pair for pair in reversed(node.value) if pair[0].value == step)
    return int(named.start_mark.line) + 1
