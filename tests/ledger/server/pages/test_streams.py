from tests.ledger.server.pages.reading import page
from tests.support.fold import end, point
from tests.support.served import serving
from tests.support.spans import read


def test_a_streams_page_and_its_targets_show_each_range(tmp_path):
    def both(start, end, lost=0, span=None, **fields):
        known = {"expected": {"count": end - start}, "into": "shop.payments"} | (span or {})
        return read(start, end, end - start - lost, reads="kafka:payments", span=known, **fields)

    with serving(tmp_path / "ledger") as server:
        server.send([both(0, 1000)])
        assert "1 span This run counts a stream" in page(server, "/runs/reader").text
        for name in ("kafka:payments", "shop.payments"):
            assert "All that is audited of its streams has arrived" in page(server, f"/datasets/{name}").text
        named = {"records": [[1007, "<b>7", "missing"]]}
        server.send([both(1000, 1010, 1, info=named), both(1010, 1020, info={"duplicates": 2})])
        server.send([both(1020, 1021, span={"unchecked": "its value is XML"})])
        for name in ("kafka:payments", "shop.payments"):
            text = page(server, f"/datasets/{name}").text
            for part in ("Broken", "audited 0 to 999", "lost 1000 to 1009", "duplicated 1010 to 1019", "(key <b>7)"):
                assert part in text
            assert "unchecked 1020 its value is XML" in text
            assert f"{name} broken" in page(server, "/datasets").text
        server.send([point("all", 5, "load", writes="shop.payments"), end("load")])
        assert server.sql("select dataset, trust from datasets") == [["shop.payments", "broken"]]
        assert "partition 0, offsets 1000 to 1009" in page(server, f"/alerts/{server.alert_of('copy')}").text
        assert page(server, "/runs/reader").text and page(server, "/jobs/copy").text and page(server, "/").text
