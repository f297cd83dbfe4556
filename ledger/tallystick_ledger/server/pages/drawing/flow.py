"""A run as a flow: a checkpoint follows those that it was compared with, and one that leaked says by how much."""

from collections.abc import Sequence

from tallystick_ledger.formatting import figure, signed
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.server.pages.drawing.diagram import Arrow, Box, Diagram, draw
from tallystick_ledger.server.pages.drawing.layout import Grid
from tallystick_ledger.server.paths import path
from tallystick_schemas.figures.measures import kind_of

_GRID = Grid(width=184, height=58, gap_x=44, gap_y=22)
_AT_EACH_END = 15
_TROUBLES = 50


def tone(checks: Sequence[Row]) -> str:
    """Good only if something was compared, and all of it passed. That alone is not green: the run must be sound."""
    results = {check["ok"] for check in checks}
    return "bad" if False in results else "warn" if None in results else "good" if results else "plain"


def worth_showing(points: Sequence[Row]) -> list[Row]:
    """Of a long run: how it began and ended, and what went wrong between, with the step before each fault."""
    troubled = [index for index, point in enumerate(points) if tone(point["checks"]) in ("bad", "warn")]
    troubled = sorted(troubled, key=lambda index: tone(points[index]["checks"]))[:_TROUBLES]
    chosen = {*range(_AT_EACH_END), *range(len(points) - _AT_EACH_END, len(points)), *troubled}
    return [point for index, point in enumerate(points) if index in chosen or index + 1 in troubled]


def flow(points: Sequence[Row], *, is_sound: bool) -> Diagram:
    """The shards of a checkpoint, and its turns in a loop, are one box."""
    steps: dict[tuple[str, str], list[Row]] = {}
    for point in points:
        steps.setdefault((point["frame"], point["checkpoint"]), []).append(point)
    numbers = {key: number for number, key in enumerate(steps)}
    boxes = [_box(turns, has_frames=len({frame for frame, _ in steps}) > 1) for turns in steps.values()]
    arrows: dict[tuple[int, int], Arrow] = {}
    datasets: dict[tuple[str, bool], int] = {}
    for number, turns in enumerate(steps.values()):
        for point in sorted(turns, key=lambda turn: tone(turn["checks"]) == "bad"):
            found = _from_earlier(point, number, numbers)
            if point["dataset"]:
                is_read = point["role"] == "reads"
                if (other := datasets.setdefault((point["dataset"], is_read), len(boxes))) == len(boxes):
                    note = point["partition"] or {"reads": "read", "writes": "written"}.get(
                        point["role"], "appended to"
                    )
                    boxes.append(Box("dataset", point["dataset"], note, "plain", path("datasets", point["dataset"])))
                found.append(_arrow(other, number, _of(point, "dataset")) if is_read else Arrow(number, other))
            arrows |= {(arrow.source, arrow.target): arrow for arrow in found}
    boxes = [box._replace(tone="sound") if is_sound and box.tone == "good" else box for box in boxes]
    return draw(boxes, [*arrows.values(), *_unlinked(list(steps), arrows)], _GRID)


def _box(turns: list[Row], *, has_frames: bool) -> Box:
    point = max(reversed(turns), key=lambda turn: tone(turn["checks"]) == "bad")
    measure = "count" if "count" in point["measures"] else next(iter(point["measures"]), None)
    if point["shard"]:
        note = f"{len(turns)} shards"
    elif measure is None:
        note = "no measures"
    else:
        note = f"{figure(point['measures'][measure])} {'rows' if measure == 'count' else measure}"
        note += f", {len(turns)} turns" if len(turns) > 1 else ""
    name = f"{point['frame']}: {point['checkpoint']}" if has_frames else point["checkpoint"]
    return Box("step", name, note, tone([c for turn in turns for c in turn["checks"]]), f"#step-{point['place']}")


def _of(point: Row, scope: str) -> list[Row]:
    return [check for check in point["checks"] if check["scope"] == scope]


def _from_earlier(point: Row, number: int, numbers: dict[tuple[str, str], int]) -> list[Arrow]:
    checks = _of(point, "run")
    sources = []
    for against in {check["against"] for check in checks} - {None}:
        is_one_name = any(name == against for _, name in numbers)
        for wanted in [against] if is_one_name else against.split(" + "):
            named = [(frame == point["frame"], n) for (frame, name), n in numbers.items() if name == wanted]
            sources += sorted(found for found in named if found[1] != number)[-1:]
    return [_arrow(source, number, checks) for _, source in sources]


def _arrow(source: int, target: int, checks: list[Row]) -> Arrow:
    failed = sorted((check for check in checks if check["ok"] is False), key=lambda check: check["measure"] != "count")
    totals = [check for check in failed if check["group"] is None]
    amount = signed(totals[0]["difference"]) if totals and kind_of(totals[0]["measure"]).modulus is None else ""
    return Arrow(source, target, tone(checks), amount or ("differs" if totals else "by group" if failed else ""))


def _unlinked(keys: list[tuple[str, str]], arrows: dict[tuple[int, int], Arrow]) -> list[Arrow]:
    """A step that was compared with nothing still follows the one before it in its frame."""
    reached, last, found = {target for _, target in arrows}, dict[str, int](), []
    for number, (frame, _) in enumerate(keys):
        if number not in reached and frame in last:
            found.append(Arrow(last[frame], number, "loose"))
        last[frame] = number
    return found
