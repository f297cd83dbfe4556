from tests.compatibility import surface


def test_nothing_promised_is_gone_and_nothing_offered_is_unlisted():
    current, promised = surface.current(), surface.promised()
    assert sorted(promised - current) == [], "Users' programs rest on these."
    assert sorted(current - promised) == [], "Run `make surface` to promise these too."
