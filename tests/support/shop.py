"""A month in a small shop's warehouse, with one of each kind of trouble. The pages' tests and screenshot show it."""

import random
from datetime import UTC, datetime, timedelta

DAYS = 30


def figures(rows, cents=None):
    cents = rows * 4231 + rows % 97 if cents is None else cents
    return {"count": rows, "sum(amount)": f"{cents // 100}.{cents % 100:02d}"}


def point(name, measures, **fields):
    return {"type": "checkpoint", "name": name, "measures": measures, **fields}


def run(name, job, steps, at=None, partition=None, **end):
    """Numbered, so that it is sealed at once."""
    events = [{"type": "start", **({"partition": partition} if partition else {})}, *steps]
    events.append({"type": "end", "emitters": {"e": len(events) + 1}, **end})
    timed = [{"time": (at + timedelta(seconds=20 * seq)).isoformat()} if at else {} for seq in range(len(events))]
    return [
        event | {"run": name, "job": job, "emitter": "e", "seq": i + 1} | timed[i] for i, event in enumerate(events)
    ]


def leaking(name, job, rows=1000, lost=10):
    return run(name, job, [point("extracted", {"count": rows}), point("loaded", {"count": rows - lost})])


def month():
    """The last day's `load_orders` loses 214 rows, and that day's `export_invoices` fails."""
    rng, today = random.Random(7), datetime.now(UTC) - timedelta(hours=2)
    events = [
        {"type": "job", "job": "load_orders", "owner": "orders-team", "runbook": "https://wiki.example.com/orders"},
        {"type": "job", "job": "export_invoices", "owner": "finance"},
    ]
    for age in reversed(range(DAYS)):
        at = today - timedelta(days=age)
        rows = 118_000 + (DAYS - age) * 350 + rng.randrange(9_000) - 24_000 * (age % 7 in (3, 4))
        events += _day(at, rows, rng.randrange(300, 900), is_bad=age == 0)
    return [*events, {"type": "checkpoint", "run": "typo", "name": "loaded", "measure": {"count": 1}}]


def _day(at, rows, rejects, *, is_bad):
    day, lost = at.date().isoformat(), 214 * is_bad
    cents, rejected_cents = rows * 4231 + rejects, rejects * 1875
    kept = figures(rows - rejects - lost, cents - rejected_cents - lost * 5120)
    read = point("orders", kept, reads="warehouse.orders", partition=day)
    revenue = kept | {"count": 48}
    jobs = {
        "load_orders": [
            point("extracted", figures(rows, cents), reads="shop.orders", partition=day),
            point("rejects", figures(rejects, rejected_cents), expect="subset"),
            point("valid", kept, plus=["rejects"]),
            point("loaded", kept, writes="warehouse.orders", partition=day),
        ],
        "daily_revenue": [
            read,
            point("by_region", revenue, keeps=["sum(amount)"], writes="marts.revenue", partition=day),
        ],
        "export_invoices": [read] + [point("exported", kept, writes="erp.invoices", partition=day)] * (not is_bad),
        "load_customers": [
            point("extracted", {"count": rows // 3}, reads="crm.customers"),
            point("loaded", {"count": rows // 3}, writes="warehouse.customers"),
        ],
        "score_churn": [
            point("customers", {"count": rows // 3}, reads="warehouse.customers"),
            read | {"frame": "orders"},
            point("scored", {"count": rows // 9}, expect="any", writes="marts.churn"),
        ],
    }
    events = []
    for place, (job, steps) in enumerate(jobs.items()):
        fails = is_bad and job == "export_invoices"
        end = {"outcome": "failed", "error": "ConnectionError: the ERP closed the connection"} if fails else {}
        events += run(f"{job}-{day}", job, steps, at + timedelta(minutes=10 * place), day, **end)
    return events
