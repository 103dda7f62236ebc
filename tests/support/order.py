"""Starts the longest files first, so that no worker begins an hour's run while the other has nothing left."""

from collections import Counter

import pytest


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    """After the shuffle, which still decides the order within each file."""
    yield
    tests, longest = Counter(item.path for item in items), Counter()
    for item in items:
        if timeout := item.get_closest_marker("timeout"):
            longest[item.path] = max(longest[item.path], timeout.args[0])
    items.sort(key=lambda item: (-longest[item.path], -tests[item.path]))
