"""Lineage for the tests of schedules."""

import json
from pathlib import Path

from tallystick_ledger.schedule.graph import build
from tallystick_ledger.schedule.overrides import Overrides, Settings
from tallystick_ledger.schedule.sources.facts import Facts, JobFacts
from tallystick_ledger.schedule.workflow import arrange

HOSTILE = [
    "a/b",
    "a b",
    "a_b",
    "a.b",
    "a..b",
    "Čtení dat",
    "注文",
    "顧客",
    "🙂",
    "x'; touch pwned; '",
    '"$(touch pwned)" `touch pwned` ${HOME}',
    "{{ 7 * 7 }} {% raw %} {# #}",
    "line\nbreak\r\\",
    "'''\"\"\"\u2028# - name: x",
    "run.sh",
    "--help",
    "1",
    "ROOT",
    "class",
    "context",
    "input",
    "tallystick_job",
    "long" * 70,
    "long" * 70 + "er",
]


def facts(**jobs):
    """`load="a b > c"` is a job that declares the inputs a and b, and the output c."""
    found = Facts()
    for name, edges in jobs.items():
        inputs, outputs = edges.split(">")
        found.jobs[name] = JobFacts(declared={"inputs": inputs.split(), "outputs": outputs.split()})
    return found


def overrides(**settings):
    return Overrides(Settings.model_validate(settings))


def workflow(known, **settings):
    given = overrides(**settings)
    return arrange(build(known, given), given.settings)


def edges(graph):
    return sorted((writer, reader) for reader in graph.jobs for writer in graph.upstream(reader))


def hostile():
    """A chain of jobs, each of which writes the dataset that has its own name."""
    found = Facts()
    for before, name in zip([None, *HOSTILE], HOSTILE, strict=False):
        found.jobs[name] = JobFacts(declared={"inputs": [before or "self"], "outputs": [name]})
    return found


def shop():
    """Two dimensions, a fact table with two writers and a self-loop, and a job with no output."""
    return facts(
        customers="raw.customers > dim.customer",
        products="raw.products > dim.product",
        eu="raw.eu dim.customer dim.product > fact.sales",
        us="raw.us dim.customer fact.sales > fact.sales us.rejects",
        email="fact.sales >",
    )


SHOP_EDGES = [
    ("customers", "eu"),
    ("customers", "us"),
    ("eu", "email"),
    ("eu", "us"),
    ("products", "eu"),
    ("us", "email"),
]


def run(name, job, *, reads=(), writes=(), lost=0, outcome="succeeded", version=None, **start):
    """A whole run, sealed at once. It is balanced unless rows are `lost`."""
    events = [
        {"type": "start", "job": job, **start},
        *(
            {"type": "checkpoint", "name": f"read {d}", "frame": d, "reads": d, "measures": {"count": 10}}
            for d in reads
        ),
        {"type": "checkpoint", "name": "made", "measures": {"count": 10}},
        *(
            {"type": "checkpoint", "name": d, "writes": d, "version": version, "measures": {"count": 10 - lost}}
            for d in writes
        ),
    ]
    events.append({"type": "end", "outcome": outcome, "emitters": {"e": len(events) + 1}})
    return [event | {"run": name, "emitter": "e", "seq": seq} for seq, event in enumerate(events, 1)]


def declared(job, inputs, outputs, **more):
    return {"type": "job", "job": job, "inputs": inputs, "outputs": outputs, **more}


def saved(folder, **settings):
    path = Path(folder, "overrides.json")
    path.write_text(json.dumps(settings, indent=1, ensure_ascii=False))
    return path


def recorder(folder):
    """A program to stand where `tallystick` would, which keeps its arguments, and a function that reads them."""
    program, log = Path(folder, "record"), Path(folder, "arguments")
    program.write_text(f"#!/bin/sh\nprintf '%s\\0' \"$@\" '' >> '{log}'\n")
    program.chmod(0o755)
    return str(program), lambda: [call.split("\0") for call in log.read_bytes().decode().split("\0\0")[:-1]]
