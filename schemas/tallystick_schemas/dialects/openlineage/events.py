"""The three kinds of OpenLineage event, told apart by their shape."""

from tallystick_schemas import canonical, limits
from tallystick_schemas.dialects.openlineage import datasets, runs
from tallystick_schemas.dialects.openlineage.reading import (
    Document,
    event_time,
    fitted,
    name_of,
    part,
    parts,
    required_name,
    text,
)
from tallystick_schemas.limits import Invalid, quoted

_LISTS = ("inputs", "outputs", "assertions")
_SURELY_FIT = 2
_PIECE_BYTES = limits.EVENT_BYTES // 2


def has_shape(document: Document) -> bool:
    return (
        "eventTime" in document
        or "schemaURL" in document
        or any(type(document.get(key)) is dict for key in ("run", "job", "dataset"))
    )


def translate(document: Document, digest: bytes, warnings: list[str]) -> list[Document]:
    """Ids come from the message's hash, so a resent message is a repeat, and a seal covers the messages too."""
    time = event_time(document, warnings)
    if document.get("run") is not None:
        found = _reports(document, warnings)
    elif document.get("job") is not None:
        found = _job_declarations(document)
    elif document.get("dataset") is not None:
        found = [_dataset_declaration(document["dataset"], required_name(document["dataset"], "dataset"))]
    else:
        raise Invalid("an event needs a run and a job, or a job alone, or a dataset")
    for number, event in enumerate(found):
        event["id"], event["time"] = digest[:16].hex() + (f".{number}" if number else ""), time
    return found


def _named(document: Document, side: str) -> list[tuple[Document, str]]:
    given = document.get(side)
    if given is not None and type(given) is not list:
        raise Invalid(f"{side}: must be an array of datasets, not {quoted(given)}")
    return [
        (dataset, (type(dataset) is dict and name_of(dataset)) or required_name(dataset, f"{side}.{index}"))
        for index, dataset in enumerate(given or ())
    ]


def _reports(event: Document, warnings: list[str]) -> list[Document]:
    report = runs.about_the_run(event, required_name(event.get("job"), "job"), warnings)
    inputs, outputs = _named(event, "inputs"), _named(event, "outputs")
    written = {name for _, name in outputs}
    if inputs:
        report["inputs"] = [datasets.use_of_input(dataset, name, name in written) for dataset, name in inputs]
    if outputs:
        report["outputs"] = [datasets.use_of_output(dataset, name, event) for dataset, name in outputs]
    assertions = [found for dataset, name in inputs + outputs for found in datasets.assertions(dataset, name)]
    if assertions := assertions or _tests(part(part(event, "run"), "facets")):
        report["assertions"] = assertions
    is_small = len(inputs) + len(outputs) + len(assertions) <= _SURELY_FIT
    return [report] if is_small or len(canonical.dumps(report)) <= _PIECE_BYTES else _in_pieces(report)


def _tests(facets: Document) -> list[Document]:
    """Tests of the run, with no dataset. An emitter that sends assertions too says the same in both."""
    return [
        datasets.assertion(test, text(test, "type"), status == "pass")
        for test in parts(part(facets, "test"), "tests")
        if (status := text(test, "status").lower()) in ("pass", "fail")
    ]


def _in_pieces(report: Document) -> list[Document]:
    """A job can list thousands of partition folders, which one event cannot hold."""
    rest = {key: value for key, value in report.items() if key not in _LISTS}
    pieces, size = [dict(rest)], 0
    for key in _LISTS:
        for item in report.get(key, ()):
            size += (weight := len(canonical.dumps(item)))
            if size > _PIECE_BYTES:
                pieces.append(dict(rest))
                size = weight
            pieces[-1].setdefault(key, []).append(item)
    return pieces


def _job_declarations(event: Document) -> list[Document]:
    job: Document = {"type": "job", "job": required_name(event["job"], "job")}
    facets, found = part(event["job"], "facets"), [job]
    for side in ("inputs", "outputs"):
        named = _named(event, side)
        if event.get(side) is not None:
            job[side] = [name for _, name in named]
        declarations = (_dataset_declaration(dataset, name) for dataset, name in named)
        found += [declared for declared in declarations if "aliases" in declared or "owner" in declared]
    sql = text(part(facets, "sql"), "query")
    given = {"sql": sql if len(sql) <= limits.SQL_CHARACTERS_IN_AN_EVENT else "", "code": runs.code_version(facets)}
    job |= {key: value for key, value in given.items() if value} | _owner(facets)
    return found


def _dataset_declaration(dataset: Document, name: str) -> Document:
    facets = part(dataset, "facets")
    aliases = {"aliases": datasets.aliases(name, facets)} if facets.get("symlinks") is not None else {}
    return {"type": "dataset", "dataset": name} | aliases | _owner(facets)


def _owner(facets: Document) -> Document:
    names = ", ".join(filter(None, (text(owner, "name") for owner in parts(part(facets, "ownership"), "owners"))))
    return {"owner": fitted(names)} if names else {}
