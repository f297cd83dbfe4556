"""How partitions lie within each other. `day=1` covers `day=1/region=eu`, and no partition at all covers every one."""

import re
from functools import lru_cache

WHOLE = ""
"""In place of a partition: all of a dataset."""

_BETWEEN_PAIRS = re.compile(r"/(?=[^/=]+=)")


@lru_cache(maxsize=16_384)
def pairs(partition: str) -> frozenset[str]:
    """Each `key=value`. A partition that is plain text is one value with no key."""
    return frozenset(_BETWEEN_PAIRS.split(partition) if partition else ())


def keys(partition: str) -> list[str]:
    return sorted(map(_key, pairs(partition)))


def covers(coarse: str, fine: str) -> bool:
    return coarse == fine or pairs(coarse) <= pairs(fine)


def overlap(one: str, other: str) -> bool:
    return covers(one, other) or covers(other, one)


def level(partition: str, wanted: list[str]) -> str | None:
    """The partition with only these keys, in this order, if it has them all."""
    found = {_key(pair): pair for pair in pairs(partition)}
    return "/".join(found[key] for key in wanted) if found.keys() >= set(wanted) else None


def by_key(partition: str) -> dict[str, str]:
    return {_key(pair): pair.split("=", 1)[-1] for pair in pairs(partition)}


def joined(one: str | None, other: str | None) -> str:
    """The pairs of both, in the order of their keys."""
    return "/".join(sorted(pairs(one) | pairs(other), key=_key)) if one and other else one or other or WHOLE


def refuse_shared_keys(partition: str | None, partition_by: list[str] | None) -> None:
    if partition and partition_by and (shared := [key for key in keys(partition) if key in partition_by]):
        raise ValueError(f"partition: {shared[0]} is in partition_by too; give that key in only one of them")


def keys_in_order(partition: str) -> list[str]:
    return [_key(pair) for pair in _BETWEEN_PAIRS.split(partition)]


def values(partition: str) -> str:
    return "/".join(pair.split("=", 1)[-1] for pair in _BETWEEN_PAIRS.split(partition))


def named(dataset: str, partition: str | None) -> str:
    """For a person: `orders (day=1)`."""
    return f"{dataset} ({partition})" if partition else dataset


def _key(pair: str) -> str:
    return pair.partition("=")[0] if "=" in pair else ""
