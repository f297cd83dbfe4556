from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from tests.support.shop import leaking, point, run

NOON = datetime(2020, 1, 1, 12, tzinfo=UTC)


def pages(server, path, between=lambda: None, **filters):
    found, after = [], {}
    while True:
        page = server.http.get(path, params=filters | after).json()
        found.append(page["items"])
        if page["next"] is None:
            return found
        after = {"after": page["next"]}
        between()


def test_runs_that_start_together_are_each_listed_once_while_more_arrive(server):
    server.send([event for n in range(7) for event in run(f"paged{n}", "paged", [], NOON)])
    newer = (server.send(run(f"newer{n}", "paged", [])) for n in range(9))
    found = pages(server, "/api/v1/runs", lambda: next(newer), job="paged", limit=3)
    assert [[item["run"][-1] for item in page] for page in found] == [["6", "5", "4"], ["3", "2", "1"], ["0"]]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"status": "open"}, ["going"]),
        ({"outcome": "failed"}, ["broke"]),
        ({"since": "2020-01-01T13:00:00+01:00", "until": "2020-01-02"}, ["broke"]),
        ({"until": "2020-01-01T12:00:00Z"}, []),
    ],
)
def test_runs_are_filtered(server, filters, expected):
    server.send([*run("broke", "sifted", [], NOON, outcome="failed"), run("going", "sifted", [])[0]])
    assert [item["run"] for item in pages(server, "/api/v1/runs", job="sifted", **filters)[0]] == expected


def test_alerts_are_paged_firing_first_and_resolved_ones_only_on_request(server):
    server.send([event for n in range(4) for event in leaking(f"ranked{n}", f"ranked{n}")])
    server.send([{"type": "acknowledge", "alert": server.alert_of("ranked3"), "reason": "known"}])
    server.send(leaking("healed", "ranked2", lost=0))

    def listed(**filters):
        return [item["job"][-1] for (item,) in pages(server, "/api/v1/alerts", q="RANKED", limit=1, **filters)]

    assert listed() == ["1", "0", "3"]
    assert listed(state="all") == ["1", "0", "3", "2"]
    alert = server.http.get(f"/api/v1/alerts/{server.alert_of('ranked3')}").json()
    assert [change["state"] for change in alert["history"]] == ["acknowledged", "firing"]


def test_datasets_are_paged_by_name_and_have_their_latest_versions(server):
    writes = [point(f"w{n}", {"count": n}, writes="listed.a", partition=f"p{n % 2}", expect="any") for n in range(3)]
    server.send([*run("lister", "lister", writes), {"type": "dataset", "dataset": "listed.b", "owner": "us"}])
    found = pages(server, "/api/v1/datasets", q="listed.", limit=1)
    assert [(d["dataset"], d["writers"], d["owner"]) for (d,) in found] == [
        ("listed.a", ["lister"], None),
        ("listed.b", [], "us"),
    ]
    whole = server.http.get("/api/v1/datasets/listed.a").json()
    assert {p["partition"]: p["measures"]["count"] for p in whole["partitions"]} == {"p0": "2", "p1": "1"}
    one = server.http.get("/api/v1/datasets/listed.a", params={"partition": "p0"}).json()
    assert [version["measures"]["count"] for version in one["versions"]] == ["2", "0"]


@pytest.mark.parametrize("name", ["s3://bucket/a b/", "50%25?x=1#y", "two\nlines\n", "a/../b", "账本"])
def test_a_name_may_hold_any_character(server, name):
    server.send(run(name, "odd", [point("loaded", {"count": 1}, writes=name)]))
    assert server.http.get(f"/api/v1/runs/{quote(name, safe='')}").json()["run"] == name
    assert server.http.get(f"/api/v1/datasets/{quote(name, safe='')}").json()["dataset"] == name


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("runs?after=nonsense", 400, "after:"),
        ("runs?limit=0", 400, "limit:"),
        ("runs?jbo=a", 400, "jbo:"),
        ("runs?verdict=fine", 400, "verdict:"),
        ("runs/absent", 404, "no run 'absent'"),
        ("datasets/absent", 404, "no dataset 'absent'"),
        ("alerts/absent", 404, "no alert 'absent'"),
        ("stream?kind=other", 400, "kind:"),
        ("stream?after=999999999", 400, "from another"),
    ],
)
def test_a_bad_request_names_its_cause(server, address, status, cause):
    response = server.http.get(f"/api/v1/{address}")
    assert response.status_code == status
    assert cause in response.json()["error"]
