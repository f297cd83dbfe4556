from tests.support.planning import story

__all__ = ["story"]
