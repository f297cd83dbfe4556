"""Seeded input that is valid, or nearly, and makes no sense: few names, so that everything collides with everything."""

import json
import random
from datetime import timedelta

from tallystick_schemas.figures import sketches
from tests.support.fold import NOW

_ODD = [None, True, 0, -1, 2**63, 10**99, 1.5, "", "x" * 3000, "\0", "\U0001f600", "NaN", "1e999999999", [], {}, [[]]]
_ODD += [{"": None}, ["a", 1], "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59Z", "50%", "-0", "1" * 101, 1e300]
_VALUES = [0, 1, 2, 3, 5, "2.50", "9" * 100, "0." + "0" * 98 + "1", "1e99"]
_SKETCHES = [
    sketches.with_rows(sketches.empty("fingerprint(x)", [0], mode, width), zip(keys))
    for mode, width in (("text", 16), ("text", 32), ("int", 16))
    for keys in ([], [1, None, "\0\n"], [1, 1, 1, 2], range(200))
]
_SUMS = [*_VALUES, "-7", "NaN", "Infinity", "-Infinity"]


class Hostile:
    def __init__(self, seed):
        self.rng, self.alerts, self._era = random.Random(seed), ["none"], 0
        self._crowd = self.rng.choice([0.1, 0.3, 0.6])

    def message(self):
        """One in four has a value swapped for an odd one, or bytes changed."""
        self._era += self.rng.random() < 0.1
        document = self._one(
            [self._checkpoint] * 12 + [self._other] * 6 + [self._statement] * 2 + [self._lineage] * 3 + [self._span] * 3
        )()
        if self.rng.random() < 0.03:
            document = {"specversion": "1.0", "id": "1", "source": "s", "type": "t", "data": document}
        if self.rng.random() < 0.2:
            self._spoil(document)
        data = bytearray(json.dumps(document, ensure_ascii=self.rng.random() < 0.5).encode())
        for _ in range(self._one([0] * 30 + [1, 3])):
            at = self.rng.randrange(len(data))
            data[at : at + self._one([0, 1, 9])] = self._one([b"\xff", b'"', b"\\ud800", b"\n", b"[", b"e9999", b" "])
        return bytes(data)

    def _spoil(self, value):
        key = self._one(list(value) if isinstance(value, dict) else range(len(value)))
        if isinstance(value[key], dict | list) and value[key] and self.rng.random() < 0.7:
            self._spoil(value[key])
        else:
            value[key] = json.loads(json.dumps(self._one(_ODD)))

    def _one(self, choices):
        return self.rng.choice(choices)

    def _some(self, **fields):
        return {name: self._one(choices) for name, choices in fields.items() if self.rng.random() < self._crowd}

    def _time(self):
        odd = ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]
        return self._one([(NOW + timedelta(seconds=self.rng.randint(-40, 10) * 20)).isoformat()] * 20 + odd)

    def _of_run(self, kind):
        run = {"type": kind, "run": f"r{self._era + self.rng.randint(0, 2)}"}
        return run | self._some(job="jk", id="abcdefgh", time=[self._time()], emitter="ef", seq=[1, 1, 2, 3, 4, 2**62])

    def _names(self):
        return self.rng.sample("abcd", self.rng.randint(0, 3))

    def _checkpoint(self):
        measures = {"count": self._one([0, 1, 2, 3])} if self.rng.random() < 0.9 else {}
        measures |= self._some(**{"sum(x)": _SUMS, "fingerprint(x)": [1, 2**64], "max(x)": [*_SUMS, "b", "1e9999"]})
        event = self._of_run("checkpoint") | {"name": self._one("abc"), "measures": measures}
        if self.rng.random() < 0.3:
            sketch = self._one(_SKETCHES)
            measures[sketch.measure], event["sketch"] = sketch.fingerprint(), sketches.to_json(sketch)
        event |= self._some(
            frame="fg",
            after=[self._names()],
            plus=[self._names()],
            expect=["subset", "any", "same"],
            keeps=[[], ["count"], ["sum(x)", "nothing"]],
            renames=[{"max(x)": "sum(x)"}, {"sum(x)": "count"}, {"max(x)": "fingerprint(x)", "count": "max(x)"}],
            tolerance=["1%", 1, {"sum(x)": "9" * 100}],
            rounding=[{"sum(x)": "0.5"}, {"count": "1e99"}, {"other": 1}],
        )
        if self.rng.random() < 0.7:
            event |= {self._one(["reads", "writes", "appends"]): self._one("ddde")}
            event |= self._some(partition="pq", version="uv")
        return event | ({"shard": self._one([1, 2]), "shards": self._one([2, 2, 3])} if self._some(x="x") else {})

    def _span(self):
        start = self._one([0, 1, 2, 1000, 2**63 - 3])
        span = {"lane": self._one(["t/0", "x"]), "from": start, "to": start + self._one([0, 1, 1, 2])}
        span |= self._some(
            expected=[{"count": 1}, {"sum(x)": "NaN"}, {}],
            unchecked=["", "why"],
            duplicates=["allow", "forbid"],
            into="de",
            behind=[self._time()],
        )
        info = self._some(
            first=[self._time()], last=[self._time()], duplicates=[1], records=[[[start, "1", "missing"]]]
        )
        figures = {key: value for key, value in self._checkpoint().items() if key in ("measures", "sketch")}
        role = {self._one(["reads", "reads", "appends"]): self._one("de")}
        return self._of_run("checkpoint") | figures | role | {"name": "s", "span": span, "info": info}

    def _other(self):
        return self._one(
            [
                self._of_run("start") | self._some(partition="pq", overdue_after=[0, 5], lost_after=[0, 9, 3 * 10**9]),
                self._of_run("info") | {"values": {"k": self._one(_ODD)}},
                self._of_run("heartbeat"),
                self._of_run("lineage") | {"inputs": ["d"], "outputs": [{"dataset": "e"}]},
                self._of_run("end") | self._some(outcome=["failed", "aborted"], grace=[0, 100], error=["", {"a": 1}]),
                self._of_run("end") | {"emitters": self._one([{}, {"e": 2}, {"": 2**62}, {"\0": 1}])},
            ]
        )

    def _statement(self):
        bounds = {"a": {self._one(["count", "sum(x)", "max(x)"]): self._some(min=[1], max=[2], max_change=["5%", 0])}}
        crons = ["* * * * *", "never", "0 0 29 2 *", "0 0 31 2 *", "* * * * * *", "0 0 L * 5L", "0 0 30 2 1#5"]
        schedule = {"cron": self._one(crons)} | self._some(zone=["Pacific/Apia", "../x"], grace=[0, 3 * 10**9])
        return self._some(id="st", time=[self._time()]) | self._one(
            [
                {"type": "job", "job": "j"}
                | self._some(schedule=[schedule], requires=[self._names()], bounds=[bounds], max_lag=[0, 1, 3 * 10**9]),
                {"type": "dataset", "dataset": "d", "aliases": ["e", "d"], "inputs": ["d"]},
                {"type": "acknowledge", "alert": self._one(self.alerts), "reason": "seen"},
                {"type": "retract", "dataset": "d", "version": self._one("uv"), "reason": "x"}
                | self._some(partition="pq"),
            ]
        )

    def _lineage(self):
        count = {"rowCount": self._one([0, 1, 2]), "size": 9}
        assertions = {"assertions": [{"assertion": "not_null", "success": self._one([True, False]), "column": "x"}]}
        ids = [f"00000000-0000-0000-0000-{self._era + n:012d}" for n in range(3)]
        kind = {"integration": self._one(["SPARK", "DBT"]), "jobType": self._one(["SQL_JOB", "MODEL", "APPLICATION"])}
        parent = {"run": {"runId": self._one(ids)}, "job": {"namespace": "n", "name": "j"}}
        change = {"lifecycleStateChange": {"lifecycleStateChange": self._one(["OVERWRITE", "DROP"])}}
        read = {"dataQualityMetrics": dict(count), "dataQualityAssertions": assertions}
        return {
            "eventType": self._one(["START", "RUNNING", "COMPLETE", "FAIL", "ABORT", "OTHER"]),
            "eventTime": self._time(),
            "producer": "p",
            "run": {"runId": self._one(ids), "facets": self._some(parent=[parent], big=[{"text": "x" * 600}])},
            "job": {"namespace": "n", "name": self._one("jk"), "facets": self._some(jobType=[kind])},
            "inputs": [{"namespace": "n", "name": "d", "inputFacets": read}],
            "outputs": [{"namespace": "n", "name": "d", "facets": change, "outputFacets": {"outputStatistics": count}}],
        }
