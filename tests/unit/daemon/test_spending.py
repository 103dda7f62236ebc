from datetime import UTC, date

from fleetmem.daemon.observe.spending import HostSpending, Spent
from fleetmem.protocol.events import Usage

HOUR = 3600


def row(hour, tokens, cost=None):
    return Usage(hour=hour * HOUR, agent="ops", stage="extract", output_tokens=tokens, cost=cost)


def test_an_hour_that_is_read_again_is_counted_once():
    ledger = HostSpending(since=0).updated([row(1, 100), row(23, 10)], 23.5 * HOUR, UTC)
    for now in (24.5, 24.6, 25.5, 27):
        ledger = ledger.updated([row(1, 100), row(23, 15), row(24, 7)], now * HOUR, UTC)
    assert {day: spent.tokens for day, spent in ledger.days.items()} == {
        date(1970, 1, 1): 115,
        date(1970, 1, 2): 7,
    }
    assert ledger.watched["ops", "extract"].tokens == 12


def test_no_price_is_not_the_same_as_free():
    assert Spent.of(row(0, 10)).cost is None
    assert Spent.of(row(0, 10, cost=0.0)).cost == 0
    mixed = Spent.of(row(0, 10)) + Spent.of(row(1, 5, cost=0.5))
    assert (mixed.cost, mixed.unpriced_tokens) == (0.5, 10)
