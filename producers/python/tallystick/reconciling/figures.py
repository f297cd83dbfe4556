"""The measures that each side takes for the ledger."""

from collections.abc import Sequence

from msgspec.structs import replace

from tallystick.measuring.catalog import Fingerprint, Sum
from tallystick.measuring.groups import in_groups
from tallystick.measuring.keys import Key, fingerprint_of
from tallystick.measuring.names import Measure, path_of, spell
from tallystick.measuring.reading import Reading, Results
from tallystick.measuring.totals import Total
from tallystick.reconciling.matching import Matched
from tallystick.reconciling.sides import Pulled
from tallystick.reconciling.terms import Terms
from tallystick.sources.operands import NUMBERS
from tallystick_schemas import limits
from tallystick_schemas.figures import sketches

COUNT = Measure("count", "count", ())
_BITS: dict[str | None, str] = {"false": "0", "true": "1"}


def measures_of(sides: Sequence[Pulled], columns: Matched, terms: Terms) -> list[list[Measure]]:
    """For each side, in the same order. With a key, the last is a fingerprint of all that is compared.

    Any request for groups comes first.
    """
    # In the order of the target's `fingerprint(*)`, so that a later read of it can be compared.
    every = sorted(range(len(columns.pairs)), key=lambda n: columns.pairs[n][1])
    if any(every.index(n) >= limits.MEASURES for n in range(columns.keys)):
        every.sort(key=lambda n: n >= columns.keys)
    asked = [
        (m.function, every if "*" in m.columns else columns.places(".".join(path_of(c)) for c in m.columns))
        for m in terms.measures or [COUNT]
    ]
    whole = next((one for one in asked if one[0] == "fingerprint" and set(one[1]) == set(every)), None)
    if whole or columns.keys or terms.columns or not terms.measures:
        asked = [*(one for one in asked if one != whole), whole or ("fingerprint", every)]
    found = [[_measure(side, function, places) for function, places in asked] for side in sides]
    if columns.keys:
        are_whole = columns.keys == 1 and any(side.operands[0].kind == "integer" for side in sides)
        mode = terms.key_mode or ("int" if are_whole else "hash")
        width = Key(*map(str, range(columns.keys)), mode=mode, capacity=terms.capacity).width
        places = [asked[-1][1].index(n) for n in range(columns.keys)]
        for measures in found:
            measures[-1] = measures[-1]._replace(sketch=sketches.empty(measures[-1].name, places, mode, width))
    by = list(dict.fromkeys(columns.places(terms.grouped_by)))
    return [[*in_groups([], [side.names[n] for n in by]), *ours] for side, ours in zip(sides, found, strict=True)]


def readings(sides: Sequence[Pulled], results: Sequence[Results], partitions: int) -> list[Reading]:
    """Groups go by the names that the measures show, and a boolean by 0 or 1 if the other side has those.

    partitions: how many of the first columns name partitions, which keep their plain names.
    """
    found = []
    for side, other, ours in zip(sides, reversed(sides), results, strict=True):
        reading = Reading.of(ours)
        places = [side.names.index(name) for name in reading.by]
        as_numbers = [side.operands[n].kind == "boolean" and other.operands[n].kind in NUMBERS for n in places]
        groups = {
            tuple(
                _BITS.get(text, text) if as_number else text for text, as_number in zip(key, as_numbers, strict=True)
            ): part
            for key, part in reading.groups.items()
        }
        by = [spell([side.names[n]]) for n in places[:partitions]] + [_shown(side, n) for n in places[partitions:]]
        found.append(reading._replace(by=tuple(by), groups=groups))
    return found


def shifted(whole: Results, gone: Results, came: Results) -> Results:
    """The target's count or fingerprint: the source's, less the rows of the keys that differ, plus its own of them."""
    results: Results = {}
    for name, *parts in zip(came, whole.values(), gone.values(), came.values(), strict=True):
        match parts:
            case [Fingerprint(a, ours), Fingerprint(b, less), Fingerprint(c, more)] if ours and less and more:
                renamed = [replace(sketch, measure=name) for sketch in (ours, sketches.negate(less), more)]
                results[name] = Fingerprint(a - b + c, sketches.add(renamed))
            case [Sum(a), Sum(b), Sum(c)]:
                results[name] = Sum(Total(max(a.value - b.value + c.value, Total().value)), is_whole=True)
    return results


def _measure(side: Pulled, function: str, places: Sequence[int]) -> Measure:
    shown = [_shown(side, n) for n in places]
    name = fingerprint_of(shown).name if function == "fingerprint" else f"{function}({','.join(shown)})"
    return Measure(name, function, tuple(side.names[n] for n in places)) if places else COUNT


def _shown(side: Pulled, place: int) -> str:
    """The name shows a column that was rounded or read as another type, so that no plain figure is held against it."""
    return side.operands[place].mark.replace("{}", spell([side.names[place]]))
