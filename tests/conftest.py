import os
import sys

pytest_plugins = [
    "tests.support.parts",
    "tests.support.places",
    "tests.support.commands",
    "tests.support.kafka",
    "tests.support.secured_kafka",
]

# The tests start hundreds of Python processes, and without bytecode each takes twice as long to start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def pytest_collection_modifyitems(items):
    """The files with the longest timeouts go first, so that no worker is left to finish one alone."""
    longest = {}
    for item in items:
        timeout = item.get_closest_marker("timeout")
        if timeout and not item.get_closest_marker("long"):
            longest[item.path] = max(longest.get(item.path, 0), timeout.args[0])
    items.sort(key=lambda item: -longest.get(item.path, 0))
