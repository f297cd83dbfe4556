"""A small history with one of everything that an auditor asks about."""

import zipfile

import duckdb

from tests.support.fold import at

DAY, OTHER_DAY = "day=1", "day=2"
MARKUP = "<script>alert(1)</script>"


def run(name, job, minute, *steps, outcome="succeeded", **start):
    events = [{"type": "start"} | start, *steps]
    if outcome:
        events.append({"type": "end", "outcome": outcome, "emitters": {"": len(events) + 1}})
    return [
        event | {"run": name, "job": job, "id": f"e{seq}", "seq": seq, "time": at(minute + seq / 60)}
        for seq, event in enumerate(events, start=1)
    ]


def point(name, count, amount=None, **fields):
    measures = {"count": count} | ({"sum(amount)": amount} if amount else {})
    return {"type": "checkpoint", "name": name, "measures": measures} | fields


def load(name, minute, count, amount, partition=DAY, role="writes", outcome="succeeded", **fields):
    read = point("read", 1000, "5230.10", reads="staged")
    written = point("loaded", count, amount, **{role: "sales"}, partition=partition, version=name, **fields)
    return run(name, "load", minute, read, written, partition=partition, outcome=outcome)


EVENTS = [
    *run("extract-0", "extract", 0, point("out", 7, "1.00", writes="raw")),
    *run(
        "extract-1",
        "extract",
        5,
        point("in", 1000, "5230.10", reads="shop"),
        point("out", 1000, "5230.10", writes="raw"),
    ),
    *run(
        "stage-1",
        "stage",
        10,
        point("in", 1000, "5230.10", reads="raw"),
        point("out", 1000, "5230.10", writes="staged"),
    ),
    *run("crashed", "load", 20, point("read", 1000, "5230.10", reads="staged"), outcome="failed", partition=DAY),
    *load("leaky", 30, 990, "5100.00"),
    *load("rounded", 40, 1000, "5230.11", tolerance={"sum(amount)": "0.05"}),
    *load("other-day", 50, 1000, "5230.10", OTHER_DAY),
    *load("twice", 60, 1000, None, role="appends"),
    {
        "type": "retract",
        "dataset": "sales",
        "partition": DAY,
        "version": "twice",
        "reason": MARKUP,
        "by": "on-call",
        "time": at(65),
    },
    *run("report-1", "report", 70, point("in", 1000, "5230.11", reads="sales", partition=DAY)),
    *run("unrelated", "payroll", 80, point("out", 3, writes="wages")),
    *load("still-open", 90, 1000, "5230.10", outcome=None),
    {"type": "info", "run": "rounded", "values": {"too": "late"}},
]


def fill(cli):
    cli.emit(*EVENTS)
    ((alert,),) = cli.rows("select alert from alerts where rule = 'late_event'")
    assert cli("ack", alert, "--reason", "a slow logger", "--by", "on-call").status == 0


def tamper(folder, sql):
    with duckdb.connect(folder / "ledger.duckdb") as db:
        db.execute(sql)


def unzip(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rezip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
