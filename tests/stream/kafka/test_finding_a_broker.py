import pytest

from tests.support import kafka, kafka_jars


def test_an_address_in_the_environment_comes_first(monkeypatch, tmp_path):
    monkeypatch.setenv("TALLYSTICK_TEST_KAFKA", "127.0.0.1:1")
    with kafka.find_broker(tmp_path) as address:
        assert address == "127.0.0.1:1"


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_with_no_way_to_a_broker_tests_skip_except_in_ci(monkeypatch, tmp_path, ci, outcome):
    for name, value in {"TALLYSTICK_TEST_KAFKA": "", "PATH": str(tmp_path), "CI": ci}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(outcome, match="install Java"), kafka.find_broker(tmp_path):
        pass


def test_a_jar_with_another_hash_is_refused(tmp_path):
    jar = tmp_path / "repository" / next(iter(kafka_jars.PINNED))
    jar.parent.mkdir(parents=True)
    jar.write_bytes(b"something else")
    with pytest.raises(ValueError, match="pinned hash"):
        kafka_jars.download((tmp_path / "repository").as_uri(), tmp_path / "jars")
