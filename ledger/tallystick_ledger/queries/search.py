"""Finding jobs, datasets and partitions by any parts of their names."""

from collections import defaultdict

from tallystick_ledger.queries.catalog import Catalog
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger

_NAMES = """
    with known as (select dataset from derived.edges union select dataset from declared_datasets)
    select dataset, dataset from known
    union all
    from (select unnest([dataset, alias]) as dataset, unnest([alias, dataset]) from aliases)
    semi join known using (dataset)
"""
_PARTITIONS = """
    select dataset, partition from entry.version where partition is not null and ({in_partition}) and {in_either}
    group by dataset, partition order by max(time) desc, partition desc limit ?
"""


def holds(name: str, words: list[str]) -> bool:
    return all(word in name.lower() for word in words)


def datasets(ledger: Ledger, catalog: Catalog, words: list[str]) -> dict[str, list[str]]:
    """Each with the aliases or columns that were found, unless its own name was."""
    found: dict[str, list[str]] = defaultdict(list)
    for dataset, name in ledger.rows(_NAMES):
        if holds(name, words):
            found[dataset] += [] if holds(dataset, words) else [f"alias {name}"]
    for dataset, columns in catalog.matching(words).items():
        found[dataset] += [f"column {column}" for column in columns]
    return dict(found)


def partitions(ledger: Ledger, words: list[str], most: int) -> list[Row]:
    """The latest first. Some of the words may be of the dataset's name."""
    in_partition = " or ".join("contains(lower(partition), ?)" for _ in words)
    in_either = " and ".join("(contains(lower(partition), ?) or contains(lower(dataset), ?))" for _ in words)
    sql = _PARTITIONS.format(in_partition=in_partition, in_either=in_either)
    found = ledger.rows(sql, [*words, *(word for word in words for _ in range(2)), most])
    if not found:
        return []
    asked = "select dataset, partition, trust, measures, time from datasets where dataset in $1 and partition in $2"
    rows = ledger.records(asked + " order by time desc", [[one[0] for one in found], [one[1] for one in found]])
    return [row for row in rows if [row["dataset"], row["partition"]] in found]
