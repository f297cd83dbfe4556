"""OpenLineage events with only the fields that a test cares about, and a ledger whose clock the test moves."""

import json
from contextlib import contextmanager

from tallystick_ledger.store.database import Store
from tallystick_schemas import entries
from tests.support.fold import Fold, at

OVERWRITE = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}}


def table(name, **facets):
    return {"namespace": "db", "name": name, "facets": facets}


def wrote(name, rows, **facets):
    return table(name, **facets) | {"outputFacets": {"outputStatistics": {"rowCount": rows}}}


def scanned(name, rows, **facets):
    return table(name, **facets) | {"inputFacets": {"inputStatistics": {"rowCount": rows}}}


def counted(name, rows, **facets):
    return table(name, **facets) | {"inputFacets": {"dataQualityMetrics": {"rowCount": rows}}}


def asserted(name, success, **fields):
    assertion = {"assertion": "not_null", "column": "id", "success": success} | fields
    return table(name) | {"inputFacets": {"dataQualityAssertions": {"assertions": [assertion]}}}


def event(state, minute=0, run="r", job="j", inputs=(), outputs=(), facets=None, job_facets=None):
    return {
        "eventType": state,
        "eventTime": at(minute),
        "producer": "https://example.com/tests",
        "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
        "run": {"runId": run, "facets": facets or {}},
        "job": {"namespace": "ns", "name": job, "facets": job_facets or {}},
        "inputs": list(inputs),
        "outputs": list(outputs),
    }


def kind(integration, job_type, processing="BATCH"):
    return {"jobType": {"integration": integration, "jobType": job_type, "processingType": processing}}


def under(run, job):
    return {"parent": {"run": {"runId": run}, "job": {"namespace": "ns", "name": job}}}


def application(state, minute=0, run="r", **fields):
    return event(state, minute, run, "app", job_facets=kind("SPARK", "APPLICATION", "NONE"), **fields)


def action(state, minute=0, step="s", run="r", **fields):
    about = {"facets": under(run, "app"), "job_facets": kind("SPARK", "SQL_JOB")}
    return event(state, minute, step, f"app.{step}", **about | fields)


class Ledger(Fold):
    """The fold, with its entries in a real store."""

    def __init__(self, store):
        super().__init__()
        self.database, self._stored = store, 0

    def commit(self, *then):
        super().commit(*then)
        lines, self._stored = list(map(entries.encode, self.entries[self._stored :])), len(self.entries)
        self.longest_entry = max([getattr(self, "longest_entry", 0), *map(len, lines)])
        self.database.append(lines, {})
        return self

    def rows(self, query, *params):
        return [tuple(row) for row in self.database.query(query, params).rows]

    def value(self, query, *params):
        ((found,),) = self.rows(query, *params)
        return found

    def document(self, query):
        return json.loads(self.value(query))


@contextmanager
def ledger_in(folder):
    store = Store(folder / "ledger.duckdb")
    try:
        yield Ledger(store)
    finally:
        store.close()
