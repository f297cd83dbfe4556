import random
from contextlib import closing

from tallystick_stream.sqlite_state import Disk


def test_commits_of_any_size_leave_what_a_dictionary_would(tmp_path):
    rng, expected = random.Random(1), {}
    with closing(Disk(tmp_path / "state.sqlite", durable=False)) as disk:
        for size in (0, 1, 99, 100, 101, 200, 350):
            keys = [b"\0%d\xff" % number for number in rng.sample(range(400), size + 20)]
            changes = {key: rng.randbytes(rng.randrange(3)) for key in keys[:size]} | dict.fromkeys(keys[size:])
            disk.apply(changes)
            expected = {key: value for key, value in (expected | changes).items() if value is not None}
            with disk.reading():
                assert [disk.get(key) for key in keys] == list(changes.values())
                assert disk.scan(b"", b"\xff") == sorted(expected.items())
