import threading

import pytest

from fleetmem.background import in_background


def test_work_that_has_begun_keeps_its_result_when_its_waiter_gives_up():
    release = threading.Event()
    future = in_background("test", release.wait)
    future.cancel()  # as asyncio does to a wrapped future when the console stops
    release.set()
    assert future.result(5) is True


def test_a_panic_in_a_library_ends_the_wait():
    class Panic(BaseException):
        pass

    def work():
        raise Panic

    with pytest.raises(RuntimeError, match="Panic"):
        in_background("test", work).result(2)
