import random

import pytest

from tallystick.delivery.spool import HeldClaim, NewerFormat, Reader, Writer
from tests.support.sdk import job


def drain(directory, positions):
    lines = []
    for batch in Reader(directory).batches(dict(positions)):
        lines += batch.lines
        positions.update(batch.positions)
        for name in [name for name, position in positions.items() if position is None]:
            del positions[name]
    return lines


def test_files_are_merged_by_time_and_read_once(tmp_path):
    writers, positions = [Writer(tmp_path), Writer(tmp_path)], {}
    events = [b"0", b"two\nlines", b"", b"3\r", b"x" * 300_000, b"5"]
    for index, event in enumerate(events):
        writers[index % 2].append(event)
    lines = drain(tmp_path, positions)
    assert [(line.data, line.problem) for line in lines] == [(event, None) for event in events]
    assert list(Reader(tmp_path).batches(positions)) == []
    writers[0].append(b"more")
    for writer in writers:
        writer.close()
    assert [line.data for line in drain(tmp_path, positions)] == [b"more"]
    assert (positions, list(tmp_path.iterdir())) == ({}, [])


def test_a_batch_that_was_not_stored_comes_again(tmp_path):
    with Writer(tmp_path) as writer:
        writer.append(b"a")
    assert next(Reader(tmp_path).batches({})) == next(Reader(tmp_path).batches({}))


def test_batches_are_bounded(tmp_path):
    for _ in range(600):
        with Writer(tmp_path) as writer:
            writer.append(b"a")
    with Writer(tmp_path) as writer:
        for _ in range(25_000):
            writer.append(b"b")
    assert [len(batch.lines) for batch in Reader(tmp_path).batches({})] == [500, 10_000, 10_000, 5_100, 0]


def test_a_torn_tail_waits_for_a_live_writer_and_is_a_problem_after_it(tmp_path):
    writer, positions = Writer(tmp_path), {}
    path = tmp_path / writer.append(b"whole").file
    writer.append(b"flipped")
    writer.append(b"cut short")
    path.write_bytes(path.read_bytes().replace(b"flipped", b"flopped")[:-4])
    whole, damaged = drain(tmp_path, positions)
    assert (whole.problem, damaged.data, "damaged" in damaged.problem) == (None, b"flopped", True)
    writer.close()
    (torn,) = drain(tmp_path, positions)
    assert (torn.data, "cut short" in torn.problem) == (b"cut sh", True)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "1-a.events").write_bytes(b"tallystick-spool 2\nwho knows\n")
    with pytest.raises(NewerFormat, match="Upgrade"):
        drain(tmp_path, {})
    assert (tmp_path / "1-a.events").exists()


def test_a_claim_outlives_its_writers_files_and_a_released_one_is_no_death(tmp_path, monkeypatch):
    monkeypatch.setattr("tallystick.delivery.spool.writer.FILE_BYTES", 1)
    claim, writer = HeldClaim(tmp_path, "a run"), Writer(tmp_path)
    assert writer.append(b"a").file != writer.append(b"b").file
    assert (len(drain(tmp_path, {})), Reader(tmp_path).dead_runs()) == (2, [])
    claim.release()
    assert Reader(tmp_path).dead_runs() == []


def test_nothing_is_lost_or_repeated_while_writers_are_killed(tmp_path):
    code = f"""
        from tallystick.spool import Writer, writer
        writer.FILE_BYTES = 2000
        file = Writer({str(tmp_path)!r})
        for n in range(10**9):
            file.append(b"%d %d" % (os.getpid(), n))
            os.write(1, b".")
            time.sleep(0.0002)
    """
    draw, positions, lines, confirmed = random.Random(1), {}, [], {}
    for _ in range(3):
        writers = [job(code, text=False, bufsize=0) for _ in range(3)]
        for process in writers:
            dots = 0
            for _ in range(draw.randint(5, 40)):
                dots += len(process.stdout.read(10))
                lines += drain(tmp_path, positions)
            process.kill()
            confirmed[process.pid] = dots + len(process.communicate()[0])
    lines += drain(tmp_path, positions)
    for pid, count in confirmed.items():
        numbers = sorted(
            int(line.data.split()[1]) for line in lines if line.data.startswith(b"%d " % pid) and not line.problem
        )
        assert numbers in (list(range(count)), list(range(count + 1)))
