import pytest

from fleetmem.node.supervisor import hangs


def ended_after(monkeypatch, *, computes_for, digesting):
    """Seconds from a runner's last answer until it counts as hung."""
    now = 0
    monkeypatch.setattr(hangs, "cpu_seconds", lambda _: min(now, computes_for))
    silence = hangs.HangDetector(1, now)
    while not silence.is_hang(now, digesting=digesting):
        now += 1
    return now


@pytest.mark.parametrize(
    ("computes_for", "digesting", "seconds"),
    [(0, False, 31), (0, True, 31), (999, False, 31), (100, True, 128), (999, True, 301)],
)
def test_only_a_digest_that_still_computes_may_be_silent_for_longer(
    monkeypatch, computes_for, digesting, seconds
):
    assert ended_after(monkeypatch, computes_for=computes_for, digesting=digesting) == seconds
