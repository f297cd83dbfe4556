"""YAML, with the plain values of JSON only: `no`, `02:30`, `007` and `2026-01-01` are text, as their writer meant."""

import re
from typing import Any

import yaml

from tallystick_ledger.settings.parsed import BadSyntax, Parsed, Place, fraction

_MOST_VALUES = 500_000
_DEEPEST = 64
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(?:0|[1-9](?:_?[0-9]){0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")


def parse(text: str) -> Parsed:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        began = error.context_mark
        context = f", {error.context} from line {began.line + 1}" if began and error.context else ""
        hint = " Put a value that starts with * in quotes." if "alias" in f"{error.context}{error.problem}" else ""
        raise BadSyntax(mark.line + 1 if mark else 1, f"this is not YAML: {error.problem}{context}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise BadSyntax(text.count("\n", 0, error.position) + 1, "remove the control character here") from None
    builder = _Builder()
    data = None if root is None else builder.value(root, ())
    return Parsed(data, lambda place: builder.lines.get(place, 1))


class _Builder:
    def __init__(self) -> None:
        self.lines: dict[Place, int] = {}
        self._steps = 0

    def value(self, node: yaml.Node, place: Place) -> Any:
        self._step(node, len(place))
        self.lines.setdefault(place, _line(node))
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise BadSyntax(_line(node), f"the tag {node.tag} is not known. Put a value that starts with ! in quotes")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _plain(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*place, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for name, (key, item) in self._pairs(node, 0).items():
            self.lines[(*place, name)] = _line(key)
            mapping[name] = self.value(item, (*place, name))
        return mapping

    def _pairs(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        self._step(node, depth)
        if not isinstance(node, yaml.MappingNode):
            raise BadSyntax(_line(node), "only a mapping can be merged with <<")
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise BadSyntax(_line(key), "a key must be text. Put it in quotes")
            if key.tag.endswith(":merge"):
                for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    merged = self._pairs(source, depth + 1) | merged
            elif key.value in own:
                raise BadSyntax(_line(key), f"{key.value!r} is already given on line {_line(own[key.value][0])}")
            else:
                own[key.value] = (key, item)
        return merged | own

    def _step(self, node: yaml.Node, depth: int) -> None:
        self._steps += 1
        if depth > _DEEPEST or self._steps > _MOST_VALUES:
            raise BadSyntax(_line(node), "this is too deep or too large. Does an alias refer to itself?")


def _plain(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if (number := _NUMBER.fullmatch(text)) is None:
        return text
    return fraction(text) if any(number.groups()) else int(text)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
