import pytest

import tallystick
from tallystick.testing import capture, tallystick_capture  # noqa: F401
from tests.support.sdk import job


def pipeline(loaded):
    with tallystick.run("load") as run:
        run.checkpoint("extracted", measures={"count": 10, "sum(x)": "1.50"})
        run.checkpoint("loaded", measures=loaded)


def test_a_balanced_pipeline_passes(tallystick_capture):  # noqa: F811
    pipeline({"count": 10, "sum(x)": 1.5})
    tallystick_capture.assert_balanced()
    assert tallystick_capture.measures("loaded") == {"count": 10, "sum(x)": 1.5}


@pytest.mark.parametrize(
    ("loaded", "says"),
    [
        ({"count": 9, "sum(x)": 1.5}, "load/loaded: count is 9, expected 10"),
        ({"count": 10}, r"load/loaded: sum\(x\) is unchecked"),
    ],
)
def test_a_failed_or_unchecked_comparison_fails(loaded, says):
    with capture() as captured:
        pipeline(loaded)
    with pytest.raises(AssertionError, match=says):
        captured.assert_balanced()


def test_a_pipeline_that_compared_nothing_does_not_pass():
    with capture() as captured, pytest.raises(AssertionError, match="Nothing was compared"):
        captured.assert_balanced()


def test_a_subprocess_and_its_shards_are_captured_and_its_failure_shows():
    with capture() as captured:
        job("""
            with tallystick.run("load") as run:
                run.checkpoint("all", measures={"count": 3})
                for shard in (1, 2):
                    run.checkpoint("parts", measures={"count": shard}, shard=shard, shards=2)
                sys.exit(4)
        """).communicate()
    assert [(check.checkpoint, check.ok) for check in captured.checks] == [("parts", True)]
    with pytest.raises(AssertionError, match="load: the run failed: exit status 4"):
        captured.assert_balanced()
