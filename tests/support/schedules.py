"""Lineage for the tests of schedules."""

import json
from pathlib import Path

from tallystick_ledger.client.connection import connect
from tallystick_ledger.workflows.overrides import Overrides, Settings
from tallystick_ledger.workflows.schedule import engines, output
from tallystick_ledger.workflows.schedule.graph import build
from tallystick_ledger.workflows.schedule.sources.facts import Facts, JobFacts
from tallystick_ledger.workflows.schedule.sources.ledger import facts_of
from tallystick_ledger.workflows.schedule.workflow import arrange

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


def graph_of(ledger, given):
    return build(facts_of(ledger, given.settings.recent), given)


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


def food_delivery(cli, samples):
    """Load Marquez's demo of 13 jobs, and return its edges."""
    assert cli("emit", samples / "openlineage/marquez-seed/metadata.json").status == 0
    writers = {
        "etl_orders_7_days": "etl_categories etl_menu_items etl_menus etl_orders",
        "etl_delivery_7_days": "etl_customers etl_drivers etl_order_status etl_orders_7_days etl_restaurants",
        "delivery_times_7_days": "etl_delivery_7_days",
        "orders_popular_day_of_week": "delivery_times_7_days etl_customers",
        "email_discounts": "delivery_times_7_days etl_customers",
    }
    return sorted(
        (f"food_delivery:{writer}", f"food_delivery:{reader}")
        for reader, names in writers.items()
        for writer in names.split()
    )


def generate(engine, known, folder, **settings):
    generated = engines.engine(engine).render(workflow(known, **settings))
    output.write(generated, folder)
    return folder / generated.name


class Pipeline:
    """Three real jobs that count their rows, in an order that is not the alphabet's, with a ledger of their own."""

    ORDER = ("stores", "sales", "board")

    def __init__(self, folder, schema="shop"):
        stores, sales, board = (f"{schema}.{name}" for name in self.ORDER)
        self.facts = facts(stores=f"> {stores}", sales=f"{stores} > {sales}", board=f"{sales} > {board}")
        folder.mkdir(parents=True)
        self.ledger, self._rows = folder / "ledger", folder / "rows"
        self.let_sales_write(10)
        count = "tallystick checkpoint {} count={}".format
        steps = {
            "stores": (count("in", 10), count(f"out --writes {stores}", 10)),
            "sales": (count(f"in --reads {stores}", 10), count(f"out --writes {sales}", f"$(cat '{self._rows}')")),
            "board": (count(f"in --reads {sales}", 10), count(f"out --writes {board}", 10)),
        }
        jobs = {name: {"command": " && ".join(lines), "gate": True} for name, lines in steps.items()}
        self.settings = {"url": str(self.ledger), "jobs": jobs}

    def let_sales_write(self, rows):
        self._rows.write_text(str(rows))

    def runs(self):
        with connect(self.ledger) as ledger:
            return [tuple(row) for row in ledger.query("select job, verdict from runs order by started").rows]
